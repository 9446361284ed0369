// What glibc 2.28 and the kernel headers of RHEL 8 lack.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace stepwatch {

/// `gettid`.
inline pid_t thread_id() noexcept { return static_cast<pid_t>(::syscall(SYS_gettid)); }

/// `pidfd_open`. It fails before Linux 5.3.
inline int open_pidfd(pid_t pid) noexcept {
  constexpr long number = 434;  // On x86-64 and Arm alike.
  return static_cast<int>(::syscall(number, pid, 0));
}

}  // namespace stepwatch
