package portshare

import "github.com/weft/weft/internal/sys"

// SideSet gathers a socket's descriptors, but for the unicast one, so that one
// system call tells whether any needs serving. The socket's lock guards it.
type SideSet struct {
	fd       sys.FD
	handlers map[sys.FD]sideHandler
}

// sideHandler serves a readable descriptor, with the socket's lock held.
type sideHandler func() Arrival

// Arrival is what a sideHandler has read for the socket's user.
type Arrival struct {
	Dest      [16]byte
	Datagrams []sys.Datagram
}

func (s *SideSet) open() (err error) {
	s.handlers = map[sys.FD]sideHandler{}
	s.fd, err = sys.NewSet()
	return err
}

// FD is readable when a descriptor of the set is.
func (s *SideSet) FD() sys.FD { return s.fd }

// Add watches a descriptor, which stays the caller's to close.
func (s *SideSet) Add(fd sys.FD, handle sideHandler) error {
	if err := s.fd.Include(fd); err != nil {
		return err
	}
	s.handlers[fd] = handle
	return nil
}

// adopt is Add for a descriptor that the set closes, even if it fails.
func (s *SideSet) adopt(fd sys.FD, handle sideHandler) error {
	err := s.Add(fd, handle)
	if err != nil {
		fd.Close()
	}
	return err
}

// Remove undoes Add.
func (s *SideSet) Remove(fd sys.FD) {
	s.fd.Exclude(fd)
	delete(s.handlers, fd)
}

// drop undoes adopt.
func (s *SideSet) drop(fd sys.FD) {
	s.Remove(fd)
	fd.Close()
}

// Serve runs the handler of one readable descriptor, if there is one.
func (s *SideSet) Serve() (Arrival, bool) {
	if handle := s.handlers[s.fd.Readable()]; handle != nil {
		return handle(), true
	}
	return Arrival{}, false
}

// close closes the set, and the descriptors that are still in it.
func (s *SideSet) close() {
	for fd := range s.handlers {
		s.drop(fd)
	}
	s.fd.Close()
	s.fd = sys.NoFD
}
