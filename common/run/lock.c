#include "common/run/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/run/folder.h"

bool lock_take(Arena *arena, const char *folder, Lock *lock, Error *err) {
    *lock = (Lock){LOCK_NONE, -1};
    const char *path = path_join(arena, folder, RUN_LOCK);
    if (!arena_ok(arena, err)) return false;
    lock->descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock->descriptor < 0)
        return run_failed(err, "%s: cannot write in this folder: %s", folder, strerror(errno));
    struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(lock->descriptor, F_SETLK, &whole_file) == 0)
        lock->state = LOCK_HELD;
    else
        lock->state = errno == EACCES || errno == EAGAIN ? LOCK_BUSY : LOCK_UNSUPPORTED;
    return true;
}

void lock_release(Lock *lock) {
    if (lock->state != LOCK_NONE) close(lock->descriptor);
    lock->state = LOCK_NONE;
}

bool lock_is_taken(Arena *arena, const char *folder) {
    int descriptor = open(path_join(arena, folder, RUN_LOCK), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool taken = fcntl(descriptor, F_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
    close(descriptor);
    return taken;
}
