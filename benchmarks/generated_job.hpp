// The Python code of a generated run: its sites, and what a trace or a sample sees of them. A traced step has about as
// many entries as one of transformers' GPT-2.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "log/site_table.hpp"

namespace stepwatch::log {

class GeneratedJob {
 public:
  explicit GeneratedJob(SiteTable::SetProperty set_property)
      : table_(std::move(set_property), [](const std::string&, std::int64_t) { return "x = self.layer(x, mask)"; }) {
    for (const Phase phase : phases) {
      const Frame loop{.file = "train.py", .line = 40 + static_cast<std::int64_t>(index_of(phase)), .function = "main"};
      loop_sites_[index_of(phase)] = add_site(loop, {}, {});
      if (phase == Phase::forward) add_model(loop);
    }
    worker_site_ = add_site({.file = "data.py", .line = 17, .function = "__getitem__"}, "encode", {});
  }

  /// The site of a sample of the training thread.
  std::uint16_t site_in(Phase phase, std::minstd_rand& random) {
    return phase == Phase::forward ? model_[draw_line_(random)].site : loop_sites_[index_of(phase)];
  }
  [[nodiscard]] std::uint16_t worker_site() const { return worker_site_; }

  void write_trace(std::uint64_t number, std::int64_t forward_ns, std::int64_t backward_ns) const {
    StepTrace trace{.added_ns = 4'000'000, .entries = {}};
    const std::vector<double> shares = draw_line_.probabilities();
    for (std::size_t i = 0; i < model_.size(); ++i) {
      const auto add = [&](Phase phase, Pass pass, std::int64_t ns) {
        trace.entries.push_back(
            {.site = model_[i].site,
             .module = model_[i].module,
             .phase = phase,
             .pass = pass,
             .cost = {.calls = layers, .ns = static_cast<std::int64_t>(shares[i] * static_cast<double>(ns))}});
      };
      add(Phase::forward, Pass::forward, forward_ns);
      add(Phase::backward, Pass::backward, backward_ns);
    }
    table_.write(number, trace);
  }

 private:
  static constexpr std::uint32_t layers = 12;
  static constexpr std::uint32_t module_count = 20;
  static constexpr std::int64_t lines_a_module = 16;

  struct ModelLine {
    std::uint16_t site = 0;
    std::uint32_t module = 0;
  };

  std::uint16_t add_site(const Frame& frame, std::string callee, std::vector<Frame> callers) {
    return table_.number_of(
        {.site = {.line = frame.line, .function = frame.function, .callee = std::move(callee), .file = frame.file},
         .callers = std::move(callers)});
  }

  /// The Nth line takes an Nth of the time of the first.
  void add_model(const Frame& loop) {
    const std::array operations{"addmm", "scaled_dot_product_attention", "gelu", "layer_norm", "dropout"};
    const std::string file = "/opt/venv/lib/python3.12/site-packages/models/transformer.py";
    std::vector<Module> modules(1);
    std::vector<double> weights;
    for (std::uint32_t index = 1; index <= module_count; ++index) {
      const std::string name = "Part" + std::to_string(index);
      modules.push_back({.parent = index / 2, .count = layers, .name = "blocks.*." + name, .class_name = name});
      const Frame caller{.file = file, .line = index, .function = "forward"};
      for (std::int64_t line = 0; line < lines_a_module; ++line) {
        const Frame frame{.file = file, .line = (100 * caller.line) + line, .function = "forward"};
        model_.push_back({.site = add_site(frame, operations[model_.size() % operations.size()], {loop, caller}),
                          .module = table_.number_of(modules, index)});
        weights.push_back(1 / static_cast<double>(model_.size()));
      }
    }
    draw_line_ = {weights.begin(), weights.end()};
  }

  SiteTable table_;
  std::array<std::uint16_t, phase_count> loop_sites_{};
  std::uint16_t worker_site_ = 0;
  std::vector<ModelLine> model_;
  std::discrete_distribution<std::size_t> draw_line_;
};

}  // namespace stepwatch::log
