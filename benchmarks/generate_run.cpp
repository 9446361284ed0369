// Writes the run that an unmodified data-parallel job of any size would leave: the recorder's events, at its rates and
// in its half-second chunks. Steps take about 200 ms, and one rank may be slow in forward.
#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/file.hpp"
#include "base/text.hpp"
#include "generated_job.hpp"
#include "log/directory.hpp"
#include "log/encoder.hpp"
#include "log/gauges.hpp"
#include "stepwatch/error.hpp"

namespace {

using namespace stepwatch::log;

constexpr const char* usage = "generate_run [--ranks 8] [--steps 1000] [--straggler RANK] [--gpu] DIRECTORY";
constexpr std::int64_t ms = 1'000'000;
constexpr std::int64_t write_interval_ns = 500 * ms;
constexpr std::int64_t ranks_per_host = 8;
constexpr std::int64_t checkpoint_steps = 1000;
/// The recorder takes this many samples as often as it looks, and then one in two steps.
constexpr std::int64_t free_samples = 3000;

struct Shape {
  std::int64_t ranks = 8;
  std::int64_t steps = 1000;
  std::int64_t straggler = -1;
  bool has_gpu = false;

  /// By when in a step every rank has its gradients, so that no rank needs to know of the others.
  [[nodiscard]] std::int64_t exchange_ns() const { return (straggler >= 0 ? 200 : 155) * ms; }
  [[nodiscard]] std::int64_t step_ns() const { return exchange_ns() + (9 * ms); }
};

class RankLog {
 public:
  RankLog(const Shape& shape, std::int64_t rank)
      : shape_(shape), rank_(rank), random_(static_cast<unsigned>(rank + 1)) {
    thread_.push_back({.time_ns = now_ns_, .kind = Kind::thread_start, .value = 4242});
    edge(Kind::iter_begin);
    detail(Kind::loader_workers, 4);
    detail(Kind::loader_batch_size, 8);
    detail(Kind::loader_started_workers, 1);
    edge(Kind::iter_end);
  }

  /// It holds only the latest events, so a log may be of any length.
  void write(std::ostream& out) {
    out << file_header() << facts_chunk(property_facts(properties()));
    for (std::int64_t step = 1; step <= shape_.steps; ++step) {
      const bool is_traced = step == next_traced_step_;
      take_step(step);
      if (is_traced || step % checkpoint_steps == 0) write_until(now_ns_, out);
    }
    write_until(now_ns_ + (2 * write_interval_ns), out);
    out << facts_chunk(property_facts(
        {{key::ending, std::string{name_of(Status::finished)}}, {key::end_ns, std::to_string(now_ns_ + (100 * ms))}}));
  }

 private:
  void write_until(std::int64_t time_ns, std::ostream& out) {
    sample_host();
    if (shape_.has_gpu) sample_gpu();
    std::ranges::stable_sort(process_, {}, &Event::time_ns);
    std::string bytes;
    std::array<std::span<const Event>, 2> streams{process_, thread_};
    for (; next_write_ns_ < time_ns; next_write_ns_ += write_interval_ns) {
      for (std::size_t id = 0; id < streams.size(); ++id) {
        const auto later = std::ranges::upper_bound(streams[id], next_write_ns_, {}, &Event::time_ns);
        append_stream(id, {streams[id].begin(), later}, bytes);
        streams[id] = {later, streams[id].end()};
      }
    }
    if (!facts_.empty()) bytes += facts_chunk(std::exchange(facts_, {}));
    out << bytes;
    process_.erase(process_.begin(), process_.end() - std::ssize(streams[0]));
    thread_.erase(thread_.begin(), thread_.end() - std::ssize(streams[1]));
  }

  /// Within 4% of `value`.
  std::uint64_t about(std::int64_t value) {
    return static_cast<std::uint64_t>(value + (value * (static_cast<std::int64_t>(random_() % 8001) - 4000) / 100'000));
  }
  void pass(Phase phase, std::int64_t ns) { pass_until(phase, now_ns_ + static_cast<std::int64_t>(about(ns))); }
  void pass_until(Phase phase, std::int64_t end_ns) {
    for (now_ns_ = end_ns; next_sample_ns_ < end_ns; ++samples_) {
      const std::int64_t interval_ns = samples_ < free_samples
                                           ? std::clamp((next_sample_ns_ - startup_ns) / 200, 10 * ms, 250 * ms)
                                           : 2 * shape_.step_ns();
      const auto add = [&](std::uint16_t site, Origin origin) {
        const StackSample sample{
            .site = site, .weight_ms = static_cast<std::uint16_t>(interval_ns / ms), .origin = origin};
        process_.push_back({.time_ns = next_sample_ns_, .kind = Kind::stack_sample, .value = sample.value()});
      };
      add(job_.worker_site(), Origin::worker);
      add(job_.site_in(phase, random_), Origin::training);
      next_sample_ns_ += std::uniform_int_distribution{interval_ns / 2, 3 * interval_ns / 2}(random_);
    }
  }
  void detail(Kind kind, std::uint64_t value) { thread_.push_back({.time_ns = now_ns_, .kind = kind, .value = value}); }
  void read(std::int64_t time_ns, Gauge gauge, std::uint64_t value) {
    process_.push_back({.time_ns = time_ns, .kind = Kind::gauge, .value = gauge_value(gauge, value)});
  }

  void edge(Kind kind, std::uint64_t value = 0) {
    if (shape_.has_gpu) {
      detail(Kind::device_mark, marks_ & mark_number_mask);
      const std::int64_t polled_ns = ((now_ns_ / (20 * ms)) + 2) * 20 * ms;
      const auto ago_us = static_cast<std::uint64_t>(polled_ns - now_ns_) / 1000;
      process_.push_back(
          {.time_ns = polled_ns, .kind = Kind::device_reached, .value = reached_value(marks_++, ago_us)});
    }
    detail(kind, value);
  }

  void take_step(std::int64_t step) {
    const std::int64_t begin_ns = now_ns_;
    const std::int64_t forward_ns = (rank_ == shape_.straggler ? 90 : 45) * ms;
    const std::int64_t backward_ns = 95 * ms;
    pass(Phase::other, ms);
    if (step == next_traced_step_) {
      next_traced_step_ += step / 2;
      detail(Kind::traced, traces_);
      job_.write_trace(traces_++, forward_ns, backward_ns);
    }
    if (step % 100 == 0) process_.push_back({.time_ns = now_ns_, .kind = Kind::gc_pause, .value = about(ms / 2)});
    edge(Kind::fetch_begin);
    pass(Phase::data, 2 * ms);  // Long enough to be probed every time.
    detail(Kind::batch_samples, 8);
    detail(Kind::batch_tokens, about(16'384));
    detail(Kind::wait_running_us, about(1500));
    detail(Kind::wait_queued_us, about(100));
    edge(Kind::fetch_end);
    pass(Phase::other, ms / 4);
    edge(Kind::forward_begin, forward_value(0, true, true));
    pass(Phase::forward, forward_ns);
    edge(Kind::forward_end);
    pass(Phase::other, ms / 4);
    if (shape_.has_gpu) {
      detail(Kind::gauge, gauge_value(Gauge::torch_allocated, about(40 << 20)));
      detail(Kind::gauge, gauge_value(Gauge::torch_peak_allocated, 45 << 20));
    }
    edge(Kind::backward_begin);
    pass(Phase::backward, backward_ns);
    edge(Kind::phase_begin, index_of(Phase::communication));
    pass_until(Phase::backward, begin_ns + shape_.exchange_ns());
    edge(Kind::phase_end, index_of(Phase::communication));
    pass(Phase::backward, ms / 10);
    edge(Kind::backward_end);
    pass(Phase::other, ms / 4);
    edge(Kind::update_begin);
    pass(Phase::optimizer, 8 * ms);
    edge(Kind::update_end);
    pass_until(Phase::other, begin_ns + shape_.step_ns());
    if (step % checkpoint_steps != 0) return;
    edge(Kind::phase_begin, index_of(Phase::checkpoint));
    pass_until(Phase::checkpoint, now_ns_ + (2000 * ms));
    edge(Kind::phase_end, index_of(Phase::checkpoint));
  }

  void sample_host() {
    for (std::int64_t& ns = next_host_sample_ns_; ns < now_ns_;
         ns += std::clamp((ns - startup_ns) / 60, 25 * ms, 10'000 * ms)) {
      const auto us = static_cast<std::uint64_t>(ns) / 1000;
      read(ns, Gauge::host_memory, about(6 << 20));
      read(ns, Gauge::process_running, 2 * us);
      read(ns, Gauge::thread_running, us / 2);
      read(ns, Gauge::thread_queued, us / 200);
    }
  }

  void sample_gpu() {
    for (std::int64_t& ns = next_gpu_sample_ns_; ns < now_ns_; ns += 500 * ms) {
      read(ns, Gauge::gpu_utilization, about(95));
      read(ns, Gauge::gpu_memory_used, 50 << 20);
      read(ns, Gauge::gpu_power, about(600'000));
      read(ns, Gauge::gpu_energy, static_cast<std::uint64_t>(600 * ns / ms));
      read(ns, Gauge::gpu_temperature, about(65));
      read(ns, Gauge::gpu_sm_clock, 1980);
      read(ns, Gauge::gpu_memory_clock, 2619);
      read(ns, Gauge::gpu_clock_reasons, 0);
    }
  }

  [[nodiscard]] Properties properties() const {
    Properties facts{{key::host, "node" + std::to_string(rank_ / ranks_per_host)},
                     {key::origin_unix_ns, std::to_string(1'750'000'000'000 * ms)},
                     {key::rank, std::to_string(rank_)},
                     {key::world_size, std::to_string(shape_.ranks)},
                     {key::local_size, std::to_string(std::min(shape_.ranks, ranks_per_host))},
                     {key::usable_cpus, "96"}};
    if (shape_.has_gpu) {
      facts.insert({{key::gpu_uuid, "GPU-" + std::to_string(rank_)},
                    {key::gpu_name, "Generated GPU"},
                    {key::gpu_memory_total_kib, std::to_string(80 << 20)},
                    {key::gpu_max_sm_clock_mhz, "1980"}});
    }
    return facts;
  }

  static constexpr std::int64_t startup_ns = 20'000 * ms;

  Shape shape_;
  std::int64_t rank_;
  std::minstd_rand random_;
  std::int64_t now_ns_ = startup_ns;
  std::int64_t next_write_ns_ = 0;
  std::int64_t next_host_sample_ns_ = startup_ns;
  std::int64_t next_gpu_sample_ns_ = startup_ns;
  std::int64_t next_sample_ns_ = startup_ns;
  std::int64_t samples_ = 0;
  std::int64_t next_traced_step_ = 7;
  std::uint64_t traces_ = 0;
  std::uint64_t marks_ = 0;
  std::string facts_;
  GeneratedJob job_{[this](std::string_view key, std::string_view value) { facts_ += property_fact(key, value); }};
  std::vector<Event> process_;
  std::vector<Event> thread_;
};

Shape parse_shape(int argc, char** argv) {
  const auto named = [](const char* name, int has_value, char letter) {
    return option{.name = name, .has_arg = has_value, .flag = nullptr, .val = letter};
  };
  const std::array options{named("ranks", required_argument, 'r'), named("steps", required_argument, 'n'),
                           named("straggler", required_argument, 's'), named("gpu", no_argument, 'g'), option{}};
  Shape shape;
  for (int letter = 0; (letter = ::getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
    const std::int64_t value = optarg == nullptr ? 0 : stepwatch::parse_integer(optarg).value_or(-1);
    if (letter == '?' || value < 0) throw stepwatch::Error(usage);
    if (letter == 'r') shape.ranks = value;
    if (letter == 'n') shape.steps = value;
    if (letter == 's') shape.straggler = value;
    if (letter == 'g') shape.has_gpu = true;
  }
  if (optind + 1 != argc) throw stepwatch::Error(usage);
  return shape;
}

}  // namespace

int main(int argc, char** argv) try {
  const Shape shape = parse_shape(argc, argv);
  const std::filesystem::path directory = argv[optind];
  claim_directory(directory, std::array{stepwatch::unique_token()});
  for (std::int64_t rank = 0; rank < shape.ranks; ++rank) {
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(new_log_path(directory, "rank" + std::to_string(rank)), std::ios::binary);
    RankLog{shape, rank}.write(out);
    out.close();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "generate_run: %s\n", error.what());
  return 2;
}
