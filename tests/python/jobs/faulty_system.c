// For LD_PRELOAD. Files in the working directory turn faults on, in every process at once:
//   stall   While it exists, writes to a log and syncs don't return. A write that waits leaves the file `stalled`.
//   dead    While it exists, stat() of a path that has "/dead-mount" in it doesn't return.
//   eio     While it exists, fdatasync() fails.
//   jump    The wall clock is off by the seconds that it holds.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static void stall_if_log(int descriptor) {
  char link[64];
  char path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, path, sizeof path - 1) < 0 || strstr(path, ".swlog") == NULL) return;
  if (access("stall", F_OK) == 0) close(creat("stalled", 0600));
  while (access("stall", F_OK) == 0) usleep(10000);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  stall_if_log(descriptor);
  return REAL(pwrite)(descriptor, bytes, size, offset);
}

int fdatasync(int descriptor) {
  stall_if_log(descriptor);
  if (access("eio", F_OK) == 0) return errno = EIO, -1;
  return REAL(fdatasync)(descriptor);
}

int stat(const char* path, struct stat* status) {
  while (strstr(path, "/dead-mount") != NULL && access("dead", F_OK) == 0) usleep(10000);
  return REAL(stat)(path, status);
}

static long jump_s(void) {
  const int error = errno;
  char text[32] = "";
  const int file = open("jump", O_RDONLY);
  const long seconds = file >= 0 && read(file, text, sizeof text - 1) > 0 ? atol(text) : 0;
  if (file >= 0) close(file);
  errno = error;
  return seconds;
}

int clock_gettime(clockid_t clock, struct timespec* now) {
  const int result = REAL(clock_gettime)(clock, now);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += jump_s();
  return result;
}

time_t time(time_t* now) {
  const time_t seconds = REAL(time)(NULL) + jump_s();
  return now != NULL ? (*now = seconds) : seconds;
}
