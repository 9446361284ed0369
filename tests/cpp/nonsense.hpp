// Random logs, for the property tests and the fuzzer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "log/encoder.hpp"
#include "log/gauges.hpp"

namespace stepwatch::test {

/// Well-formed, and meaningless.
class Nonsense {
 public:
  explicit Nonsense(unsigned seed) : random_(seed) {}

  std::string log() {
    std::string bytes = log::file_header() + log::facts_chunk(facts());
    const auto longest_ns = pick<std::uint64_t>({1, 3, 1'000'000, 1'000'000'000, 1ULL << 44U});
    for (std::uint64_t stream = below(2), last = below(4); stream <= last; ++stream)
      bytes += events(stream, longest_ns);
    return bytes;
  }

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

 private:
  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return std::data(values)[below(values.size())];
  }

  std::uint64_t number() { return below(4) > 0 ? below(12) : random_() >> below(64); }

  std::string text() {
    if (below(2) == 0) return std::to_string(below(5));
    // clang-format off
    return pick<std::string>({
        "", "-1", "9223372036854775807", "-9223372036854775808", "1e308", "1e-320", "NaN", "INF", "1,5", "1e15", "bf16",
        "NVIDIA H100 80GB HBM3", "finished", "failed", "killed", "custom", "\xff\xc3", "\"\\\n\x1b[2J{}%s", {"a\0b", 3},
        "o12\nf\ng\nfile.py", "o\n\n", "t-1\n\xff\n\n", "data 9223372036854775807 -1 overdue", "backward 9000 5 overdue",
        "S\n \nT\xff", "9 after_stop", "overdue",
        "o1\nf\n\na.py", "0\n\xff", "1\n", "0 2\nC\nname", "5\n0 1 1 0 3 40 9 9\n1 2 2 2 0 4294967295\n0 0 9 0 1 0\n",
        "9 9999\n0 0 0 900 0 18446744073709551615 7 0 3\n1 1 3 1000 1 2 9 1 0\n0 0 13 999 0 1 0 0 0\n", "true", "float64",
        "CUDA out of memory. Tried to allocate 1e308 GiB. 1e308 GiB is free. 9 MiB is allocated by PyTorch", "MemoryError",
        "pipeline\n\ngloo\n0 1 2\n", "\n\xff\n\n0 1 3\n4294967295 9 0", "tensor\n\n\n1 1 1\n0 1 1", "0 99  a.py\n1 1 f file.py",
        "Adam\tfused=True\ta.py:1 in f\n\t\t", "h\ncudaMemcpy\nitem\n\n1 5\n2 9223372036854775807",
        std::string(5000, 'x')});
    // clang-format on
  }

  std::string facts() {
    std::string facts;
    std::istringstream keys{
        "origin_unix_ns command host pid usable_cpus rank local_size ring unprotected version.torch unhooked.data "
        "exception.message exception.stack exception.phase stall stall.stacks exit.1 exit.2 stopped.1 stopped.-1 "
        "told_to_stop imported_from gpu.uuid survey.0 survey.1 setup.dtype setup.native_dtypes setup.device "
        "setup.debug.tracemalloc setup.find_unused_parameters memory.parameters memory.trained memory.activations "
        "memory.resident leak leak_site.0 module_hooks module_hooks.site denormals embedded_tokens oom_kill.1 "
        "gpu.name gpu.is_mig gpu.memory_total_kib gpu.max_sm_clock_mhz gpu.power_limit_mw gpu.default_power_limit_mw "
        "gpu.failure unsampled.gpu_power device_time_failure flops_per_step flops_dtype peak_flops usable_memory_kib "
        "threads optimizer optimizer_kind site.0 site.1 site.-1 size_limit_reached ending ending_detail end_ns "
        "source.0 source.1 module.1 module.2 trace.0 trace.1 startup untraced workers_failure "
        "group.0 group.1 sharding phase_lines.data phase_lines.optimizer unscheduled gpu.unseen_ns gpu.wait.0 "
        "anomaly_switch module_hooks.first graph_nodes leak_limit apply.fused apply_edits.fused apply_refusal.fused"};
    for (std::string key; keys >> key;) facts += below(2) == 0 ? log::property_fact(key, text()) : "";
    facts += log::property_fact(log::key::world_size, below(200) == 0 ? text() : std::to_string(below(4)));
    if (below(6) == 0) facts += log::property_fact(log::key::role, log::launcher_role);
    for (std::uint64_t id = 0; id < 10; ++id) facts += log::name_fact(id, text());
    return facts;
  }

  /// A few kinds make up most of a stream, and most of those come in a loop, or no finding would ever be reached.
  std::string events(std::uint64_t stream, std::uint64_t longest_ns) {
    std::vector<log::Event> pattern(1 + below(12));
    const auto any_event = [&] {
      const log::Kind kind{static_cast<std::uint8_t>(below(2) == 0 ? below(15) : below(60))};
      return log::Event{.time_ns = static_cast<std::int64_t>(below(longest_ns)), .kind = kind, .value = number()};
    };
    std::ranges::generate(pattern, any_event);
    if (below(2) == 0) pattern.push_back({.time_ns = 0, .kind = log::Kind::step, .value = 0});
    log::EventEncoder encoder;
    std::int64_t now_ns = below(20) == 0 ? static_cast<std::int64_t>(random_() >> 2U) : 0;
    encoder.begin(stream, now_ns);
    for (std::size_t i = 0, count = below(400); i < count; ++i) {
      log::Event event = below(10) == 0 ? any_event() : pattern[i % pattern.size()];
      event.time_ns = now_ns += event.time_ns;
      if (event.kind == log::Kind::gauge) event.value = (number() << log::gauge_bits) | below(log::gauge_count);
      if (event.kind == log::Kind::steps_at_once && i > 1) event.value %= 16;  // Or a log could have a million steps.
      encoder.add(event);
    }
    return std::string{encoder.finish()};
  }

  std::mt19937_64 random_;
};

}  // namespace stepwatch::test
