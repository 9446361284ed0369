#include "stepwatch/stepwatch.hpp"

#include <exception>

#include "probes/host/wait_probe.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"
#include "session/marks.hpp"
#include "session/session.hpp"
#include "session/training_thread.hpp"

namespace stepwatch {

Recording::Recording(const std::filesystem::path& directory, std::string_view run_id)
    : exceptions_at_start_(std::uncaught_exceptions()) {
  if (session::is_disabled()) return;
  if (record::is_open()) throw Error("this process is being recorded already; stop that recording first");
  directory_ = session::start(directory, run_id);
}

Recording::~Recording() {
  if (directory_.empty()) return;
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
  record::contain([unwinding] { session::stop(unwinding ? log::Status::failed : log::Status::finished); });
}

Name::Name(std::string_view text) : word_(record::begin_word(text)) {}

DeviceScope::DeviceScope(Name name, CUstream_st* stream) noexcept : word_(name.word_), stream_(stream) {
  session::mark_stream(stream_);
  detail::begin_scope(word_);
}

DeviceScope::~DeviceScope() {
  session::mark_stream(stream_);
  detail::end_scope(word_);
}

void step(const StepCounts& counts) noexcept {
  if (!record::is_open()) return;
  record::expect_bursts();
  session::offer_as_training_thread();
  session::training_thread.count_step();
  record::Group{}
      .add_if(log::Kind::step_samples, counts.samples)
      .add_if(log::Kind::step_tokens, counts.tokens)
      .add_if(log::Kind::step_index, counts.index)
      .add(log::Kind::step)
      .emit();
}

void detail::begin_data() noexcept {
  if (!record::is_open()) return;
  emit(data_word);
  probes::wait_probe().begin(probes::this_thread);
}

void detail::end_data() noexcept {
  if (!record::is_open()) return;
  record::Group ending;
  probes::wait_probe().end(ending);
  ending.add(log::Kind::phase_end, log::index_of(log::Phase::data)).emit();
}

}  // namespace stepwatch
