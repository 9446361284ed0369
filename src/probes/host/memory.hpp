// How much memory there is, and how much of it processes hold. All in bytes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace stepwatch::probes {

/// What is installed, or the limit of this process's cgroup if that is less.
std::int64_t usable_memory();
/// What this process could still get, of the host and within its cgroup.
std::optional<std::int64_t> free_memory();
/// In /dev/shm. Nothing if it has no limit.
std::optional<std::int64_t> free_shared_memory();

/// This process's, without pages of files, which a memory-mapped dataset fills and the kernel takes back at will.
std::optional<std::int64_t> resident_memory();
std::optional<std::int64_t> resident_memory_of(pid_t process);
/// The same, from the text of a process's `statm`.
std::optional<std::int64_t> resident_in(std::string_view statm);
/// What that process has allocated, also where it has yet to touch it.
std::optional<std::int64_t> reserved_in(std::string_view statm);
/// What a process has written to, and shares with no other.
std::optional<std::int64_t> private_memory(pid_t process);

/// How many processes the kernel has killed for want of memory, on this host and for any cgroup's limit.
std::optional<std::int64_t> oom_kills();

}  // namespace stepwatch::probes
