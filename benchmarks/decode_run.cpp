// The control for a report's time: maps each log of a run, checks it and decodes every event once, on one thread.
#include <fcntl.h>

#include <cstdio>
#include <exception>

#include "base/file.hpp"
#include "log/decoder.hpp"
#include "log/directory.hpp"

int main(int argc, char** argv) try {
  using namespace stepwatch::log;
  std::size_t events = 0;
  std::size_t checksum = 0;  // So that no field goes unread.
  for (const auto& path : list_logs(argc > 1 ? argv[1] : ".")) {
    const stepwatch::Mapping bytes = stepwatch::Mapping::of(stepwatch::File::open(path, O_RDONLY));
    Contents contents;
    index_file(bytes.view(), contents);
    for (const auto& [id, stream] : contents.streams) {
      for_each_event(stream, [&](const Event& event) {
        ++events;
        checksum += static_cast<std::size_t>(event.time_ns) ^ event.value ^ static_cast<std::size_t>(event.kind);
      });
    }
  }
  std::printf("{\"events\": %zu, \"checksum\": %zu}\n", events, checksum);
} catch (const std::exception& error) {
  std::fprintf(stderr, "decode_run: %s\n", error.what());
  return 2;
}
