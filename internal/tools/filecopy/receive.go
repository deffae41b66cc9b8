package filecopy

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/zeebo/xxh3"
)

// receiver builds what a sender describes. Every name is one element, in a folder that is
// open, and no link is followed.
type receiver struct {
	*stream
	summary Summary
	hash    *xxh3.Hasher
	batch   batch
}

// receive takes one file or one tree. A client gives the name that it asked for, since a
// server must not choose which of the destination's members it replaces.
func receive(on *stream, to destination, recursive bool, asked string) (Summary, error) {
	r := &receiver{stream: on, hash: xxh3.New()}
	err := r.top(to, recursive, asked)
	var omitted string
	if err == nil {
		var body []byte
		body, err = r.expect(kindEnd)
		omitted = string(body)
	}
	// What has come whole is kept, whatever became of the rest.
	if err = cmp.Or(err, r.batch.commit()); err != nil {
		return r.summary, err
	}
	if err := syncFile(to.file); err != nil {
		return r.summary, cannot("sync", to.path, err)
	}
	if err = r.send(kindDone, nil); omitted != "" {
		err = r.said([]byte(omitted))
	}
	return r.summary, err
}

func (r *receiver) top(to destination, recursive bool, asked string) error {
	f, err := r.next()
	if err != nil {
		return err
	}
	if f.kind != kindFile && (f.kind != kindFolder || !recursive) {
		return f.unexpected()
	}
	e, err := parseEntry(f.body)
	if err != nil {
		return err
	}
	if asked != "" && e.name != asked {
		return broken("it sent %s in place of %s", quote(e.name), quote(asked))
	}
	if e.name = cmp.Or(to.name, e.name); e.name == "." && f.kind == kindFolder {
		r.summary.Folders++
		return r.members(to.folder, false, 1) // and the destination keeps its own mode
	}
	if f.kind == kindFile && e.name != "." {
		return unlessDropped(r.namedFile(to, e))
	}
	return r.entry(to.folder, false, f.kind, e, 0)
}

// members fills a folder. One that is fresh holds nothing that would have to be looked at.
func (r *receiver) members(in *folder, fresh bool, depth int) error {
	for {
		f, err := r.next()
		if err != nil || f.kind == kindLeave {
			return err
		}
		if f.kind != kindFile && f.kind != kindFolder && f.kind != kindLink {
			return f.unexpected()
		}
		e, err := parseEntry(f.body)
		if err == nil {
			err = r.entry(in, fresh, f.kind, e, depth)
		}
		if r.batch.due(r.descriptors) {
			err = cmp.Or(err, r.batch.handOver())
		}
		if err != nil {
			return err
		}
	}
}

func (r *receiver) entry(in *folder, fresh bool, k kind, e entry, depth int) error {
	if e.name == "." {
		return broken("it sent the name %s", quote(e.name))
	}
	var old fs.FileInfo
	var err error
	if isPartial(e.name) {
		err = errReserved
	} else if !fresh {
		old, err = replaced(in, e.name, k)
	}
	switch {
	case err != nil:
		return cannot("write", in.join(e.name), err)
	case k == kindFile:
		return unlessDropped(r.file(in, e, old))
	case k == kindLink:
		return r.link(in, e)
	case depth == maxDepth:
		return cannot("write", in.join(e.name), errTooDeep)
	}
	return r.folder(in, e, depth+1)
}

// replaced returns what has a name now, if anything, or why that must stay.
func replaced(in *folder, name string, by kind) (fs.FileInfo, error) {
	old, err := in.lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil || by == kindFolder:
	case old.IsDir():
		err = syscall.EISDIR
	case old.Mode().Type()&^fs.ModeSymlink != 0:
		err = errSpecial
	}
	return old, err
}

func (r *receiver) folder(in *folder, e entry, depth int) error {
	f, err := makeFolder(in, e)
	if err != nil {
		return cannot("make the folder", in.join(e.name), err)
	}
	if depth <= r.descriptors.receiverDepth() {
		err = r.members(f.folder, f.fresh, depth)
	} else {
		err = r.membersAlone(in, f, depth)
	}
	f.whole = err == nil
	r.batch.addFolder(f)
	r.summary.Folders++
	return err
}

// membersAlone fills a folder while its parent is closed, so that depth costs no descriptors.
func (r *receiver) membersAlone(parent *folder, f *filling, depth int) error {
	if err := r.batch.commit(); err != nil { // it uses the parent
		return err
	}
	before, err := parent.file.Stat()
	if err != nil {
		return cannot("write", parent.path, err)
	}
	parent.close()
	err = r.members(f.folder, f.fresh, depth)
	return cmp.Or(err, parent.reopen(f.folder, before))
}

func (r *receiver) link(in *folder, e entry) error {
	if e.target == "" {
		return broken("the link %s has no target", quote(e.name))
	}

	err := symlinkIn(in.file, e.name, e.target)
	if errors.Is(err, fs.ErrExist) {
		name := partialName(rand.Text())
		if err = symlinkIn(in.file, name, e.target); err == nil {
			if err = renameIn(in.file, name, e.name); err != nil {
				removeIn(in.file, name)
			}
		}
	}
	if err == nil {
		err = setModified(in.file, e.name, e.modified)
	}
	if err != nil {
		return cannot("make the link", in.join(e.name), err)
	}
	r.summary.Links++
	return nil
}

func damaged(path string) error {
	return fmt.Errorf("%s arrived with a wrong checksum: copy again", quote(path))
}
