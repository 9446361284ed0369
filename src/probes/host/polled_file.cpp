#include "probes/host/polled_file.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace stepwatch::probes {

std::string_view PolledFile::read() {
  if (const std::string_view text = read_open_file(); !text.empty()) return text;
  // It is the first time, or the job has closed the descriptor.
  file_ = File::open(path_, O_RDONLY);
  file_.pin();
  return read_open_file();
}

std::string_view PolledFile::read_open_file() {
  const ssize_t size = file_ ? ::pread(file_.descriptor(), text_.data(), text_.size(), 0) : 0;
  return {text_.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

}  // namespace stepwatch::probes
