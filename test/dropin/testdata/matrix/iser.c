// iser URL writes 4 MiB to a disk with libiscsi, reads them back, and leaves a copy in the file "written".
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <iscsi/iscsi.h>
#include <iscsi/scsi-lowlevel.h>

enum { sector = 512, block = 64 << 10, blocks = 64 };

static struct iscsi_context *session;

static void finish(struct scsi_task *task) {
	if (!task || task->status != SCSI_STATUS_GOOD)
		errx(1, "command: %s", iscsi_get_error(session));
	scsi_free_scsi_task(task);
}

int main(int count, char **words) {
	static unsigned char data[blocks][block], back[block];
	if (count != 2)
		errx(2, "usage: iser URL");
	session = iscsi_create_context("iqn.2001-04.com.example:initiator");
	struct iscsi_url *url = iscsi_parse_full_url(session, words[1]);
	if (!url)
		errx(1, "%s", iscsi_get_error(session));
	iscsi_set_session_type(session, ISCSI_SESSION_NORMAL);
	if (iscsi_full_connect_sync(session, url->portal, url->lun))
		errx(1, "login: %s", iscsi_get_error(session));

	for (int b = 0; b < blocks; b++) {
		for (int i = 0; i < block; i++)
			data[b][i] = random();
		struct scsi_iovec from = {data[b], block};
		finish(iscsi_write16_iov_sync(session, url->lun, b * block / sector, NULL, block, sector, 0, 0, 0, 0, 0, &from, 1));
	}
	int wrong = 0;
	for (int b = 0; b < blocks; b++) {
		struct scsi_iovec to = {back, block};
		finish(iscsi_read16_iov_sync(session, url->lun, b * block / sector, block, sector, 0, 0, 0, 0, 0, &to, 1));
		wrong += memcmp(back, data[b], block) != 0;
	}
	iscsi_logout_sync(session);

	FILE *copy = fopen("written", "w");
	if (!copy || fwrite(data, sizeof data, 1, copy) != 1 || fclose(copy))
		err(1, "written");
	printf("%d blocks wrong\n", wrong);
	return wrong != 0;
}
