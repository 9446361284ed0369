#include "output/reports.hpp"

#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "output/json_values.hpp"
#include "output/report_wording.hpp"

namespace stepwatch::output {
namespace {

constexpr int schema = 1;

Json whole(std::optional<double> count) { return count ? Json(std::llround(*count)) : Json(); }

Json to_json(analysis::SampleSource source) {
  switch (source) {
    case analysis::SampleSource::step: return "step";
    case analysis::SampleSource::batch: return "batch";
    case analysis::SampleSource::input: return "input";
    case analysis::SampleSource::loader: return "loader";
    case analysis::SampleSource::none: break;
  }
  return nullptr;
}

Json to_json(const analysis::Rates& rates) {
  return {{"steps_per_s", rates.steps_per_s},
          {"samples_per_s", or_null(rates.samples_per_s)},
          {"tokens_per_s", or_null(rates.tokens_per_s)},
          {"unpadded_tokens_per_s", or_null(rates.unpadded_tokens_per_s)},
          {"generated_tokens_per_s", or_null(rates.generated_tokens_per_s)}};
}

void add_measured(const analysis::Report& report, const analysis::Measured& measured, Json& out) {
  for (const auto& [name, ms] : measured.step_ms.named()) out["step_ms"][name] = ms;
  out["throughput"] = to_json(measured.throughput);
  out["throughput"]["training_only"] = to_json(measured.training_only);
  for (const log::Phase phase : log::phases) {
    Json& time = out["phases"][std::string{name_of(phase)}];
    if (!report.is_known(phase)) continue;
    time = {{"seconds", measured.phase(phase).seconds}, {"share", measured.phase(phase).share}};
  }
}

Json to_json(const analysis::LostTime& lost) {
  Json out;
  for (const analysis::LostPart& part : analysis::lost_parts) out[part.key] = lost.*part.seconds;
  if (!lost.redone_steps) out["redone"] = nullptr;
  return out;
}

void add_figures(const analysis::Report& report, const analysis::Figures& figures, Json& out) {
  const auto if_stepped = [&](double seconds) { return figures.steps > 0 ? Json(seconds) : Json(); };
  out.update({{"restarts", figures.restarts},
              {"steps", figures.steps},
              {"warmup_steps", figures.warmup_steps},
              {"samples", whole(figures.samples)},
              {"tokens", whole(figures.tokens)},
              {"unpadded_tokens", whole(figures.unpadded_tokens)},
              {"generated_tokens", whole(figures.generated_tokens)},
              {"dropped_events", figures.dropped_events},
              {"wall_s", if_stepped(figures.wall_s)},
              {"warmup_s", figures.warmup_s},
              {"startup_s", if_stepped(figures.startup_s)},
              {"shutdown_s", if_stepped(figures.shutdown_s)},
              {"goodput", figures.lost ? Json(figures.lost->goodput()) : Json()},
              {"lost_s", figures.lost ? to_json(*figures.lost) : Json()},
              {"redone_steps", figures.lost ? or_null(figures.lost->redone_steps) : Json()},
              {"step_ms", nullptr},
              {"throughput", nullptr},
              {"phases", Json::object()}});
  if (figures.measured) add_measured(report, *figures.measured, out);
}

void add_setup_and_memory(const analysis::Report& report, Json& out) {
  out.update({{"setup", Json::object()}, {"memory", nullptr}, {"levers", Json::array()}, {"applied", Json::array()}});
  for (const auto& [name, values] : report.setup) {
    Json all = Json::array();
    for (const std::string& value : values)
      all.push_back(name.starts_with("version.") ? Json(value) : setting_value(value));
    out["setup"][valid_utf8(name)] = all.size() == 1 ? all.front() : all;
  }
  for (const analysis::MemoryPart& part : analysis::memory_parts) {
    if (report.memory) out["memory"][part.key] = whole((*report.memory).*part.bytes);
  }
  for (const analysis::Change& lever : report.levers) out["levers"].push_back(change_json(lever));
  for (const analysis::Applied& each : report.applied) {
    if (each.edits.empty()) continue;
    out["applied"].push_back(
        {{"setting", each.setting}, {"to", setting_value(each.value)}, {"edit", edits_text(each)}});
  }
}

Json to_json(const analysis::CollectiveTime& collective) {
  return {{"kind", name_of(collective.kind)},
          {"group", or_null(collective.group)},
          {"ranks", collective.ranks > 0 ? Json(collective.ranks) : Json()},
          {"backend", or_null(collective.backend)},
          {"calls", collective.calls},
          {"bytes", collective.bytes > 0 ? whole(collective.bytes) : Json()},
          {"wait_ms", collective.wait_ms},
          {"share", collective.share}};
}

void add_parallelism(const analysis::Parallelism& parallelism, Json& out) {
  out.update({{"parallelism", nullptr},
              {"collectives", nullptr},
              {"pipeline", nullptr},
              {"balanced_speedup", or_null(parallelism.balanced_speedup)}});
  if (const auto& layout = parallelism.layout) {
    out["parallelism"] = {{"data", layout->data},
                          {"tensor", layout->tensor},
                          {"pipeline", layout->pipeline},
                          {"context", layout->context},
                          {"sharding", or_null(layout->sharding)}};
  }
  for (const analysis::CollectiveTime& each : parallelism.collectives) out["collectives"].push_back(to_json(each));
  if (const auto& pipeline = parallelism.pipeline) {
    out["pipeline"] = {{"stages", pipeline->stages},
                       {"micro_batches", pipeline->micro_batches},
                       {"bubble_share", pipeline->bubble_share}};
  }
}

Json to_json(const analysis::Finding& finding) {
  return {{"cause", finding.cause->id},
          {"ranks", or_null(finding.ranks)},
          {"phase", finding.phase ? Json(name_of(*finding.phase)) : Json()},
          {"step", or_null(finding.step)},
          {"where", or_null(finding.where)},
          {"source", or_null(finding.source)},
          {"stack", finding.stack},
          {"lost_share", finding.lost_share},
          {"speedup", or_null(finding.speedup)},
          {"speedup_is_bound", finding.speedup && finding.speedup_is_bound},
          {"change", finding.change ? change_json(*finding.change) : Json()},
          {"evidence", finding.evidence},
          {"advice", finding.advice}};
}

Json to_json(const analysis::SlowStep& step) {
  return {{"step", step.number},
          {"rank", step.rank},
          {"ms", 1e3 * step.seconds},
          {"phase", name_of(step.phase)},
          {"phase_ms", 1e3 * step.phase_s},
          {"where", or_null(step.where)}};
}

Json to_json(const analysis::UnfinishedStep& step) {
  Json out{{"step", step.number}, {"seconds", step.seconds}, {"phase", name_of(step.phase)}};
  for (const log::Phase phase : log::phases) out["phase_seconds"][name_of(phase)] = step.phase_s[index_of(phase)];
  return out;
}

Json to_json(const analysis::Report& report, const analysis::RankReport& rank) {
  Json out{{"rank", rank.rank}, {"host", rank.host}, {"local_size", rank.local_size}, {"status", name_of(rank.status)}};
  add_figures(report, rank.figures, out);
  out["partial_step"] = rank.partial_step ? to_json(*rank.partial_step) : Json();
  out["ended_by"] = or_null(rank.ended_by);
  out["last_collective"] = or_null(rank.last_collective);
  out["stacks"] = Json::array();
  for (const log::ThreadStack& stack : rank.stacks) {
    out["stacks"].push_back(
        {{"is_stepping", stack.is_training_thread}, {"is_worker", stack.is_worker}, {"frames", stack.frames}});
  }
  return out;
}

Json to_json(const analysis::GpuReport& gpu) {
  Json out{{"uuid", gpu.uuid},
           {"name", or_null(gpu.name)},
           {"is_mig", gpu.is_mig},
           {"host", gpu.host},
           {"ranks", gpu.ranks}};
  for (const analysis::GpuFigure& figure : analysis::gpu_figures) {
    const std::optional<double> value = gpu.*figure.value;
    out[figure.key] = figure.is_whole ? whole(value) : or_null(value);
  }
  Json& reasons = out["throttle_reasons"];
  if (!gpu.throttle_reasons) return out;
  reasons = Json::object();
  for (const auto& [name, share] : *gpu.throttle_reasons) reasons[std::string{name}] = share;
  return out;
}

Json to_json(const analysis::Line& line) {
  Json out{{"where", line.where},
           {"source", or_null(line.source)},
           {"caller", or_null(line.caller)},
           {"share", line.share},
           {"ms", line.ms},
           {"phases", Json::object()},
           {"calls", or_null(line.calls)},
           {"operation", or_null(line.operation)},
           {"operations", Json::object()},
           {"module", or_null(line.module)},
           {"origin", name_of(line.origin)},
           {"recompute_ms", line.recompute_ms},
           {"asleep_ms", or_null(line.asleep_ms)},
           {"gpu_ms", or_null(line.gpu_ms)},
           {"blocked_ms", or_null(line.blocked_ms)}};
  for (const log::Phase phase : log::phases) {
    if (line.ms_in(phase) > 0) out["phases"][name_of(phase)] = line.ms_in(phase);
  }
  for (const auto& [name, ms] : line.operation_ms) out["operations"][valid_utf8(name)] = ms;
  return out;
}

Json to_json(const analysis::ModuleTime& module) {
  return {{"name", module.name},
          {"class", module.class_name},
          {"count", module.count},
          {"forward_ms", module.forward_ms},
          {"backward_ms", module.backward_ms},
          {"recompute_ms", module.recompute_ms},
          {"share", module.share}};
}

Json to_json(const analysis::StartupLine& line) {
  return {{"where", line.where},
          {"source", or_null(line.source)},
          {"operation", or_null(line.operation)},
          {"seconds", line.seconds}};
}

/// A list that has nothing stays null.
void add_lines(const analysis::LineReport& report, Json& out) {
  out.update({{"lines", nullptr}, {"modules", nullptr}, {"startup_lines", nullptr}, {"detail", nullptr}});
  for (const analysis::Line& line : report.lines) out["lines"].push_back(to_json(line));
  for (const analysis::ModuleTime& module : report.modules) out["modules"].push_back(to_json(module));
  for (const analysis::StartupLine& line : report.startup) out["startup_lines"].push_back(to_json(line));
  if (const auto& detail = report.detail) out["detail"] = {{"steps", detail->steps}, {"added_s", detail->added_s}};
}

void add_scopes(const std::vector<analysis::ScopeNode>& nodes, const char* track, Json& out) {
  for (const analysis::ScopeNode& node : nodes) {
    Json children = Json::array();
    add_scopes(node.children, track, children);
    out.push_back({{"name", node.name},
                   {"track", track},
                   {"count", node.count},
                   {"seconds", node.seconds()},
                   {"mean_ms", mean_ms_of(node)},
                   {"max_ms", 1e3 * to_seconds(node.max_ns)},
                   {"device_seconds", node.device_count > 0 ? Json(node.device_seconds()) : Json()},
                   {"children", std::move(children)}});
  }
}

}  // namespace

std::string json_report(const analysis::Report& report) {
  Json out{{"schema", schema},
           {"status", name_of(report.status)},
           {"command", or_null(report.command)},
           {"verdict", report.verdict()},
           {"findings", Json::array()},
           {"ranks", report.ranks.size()},
           {"missing_ranks", report.missing_ranks},
           {"samples_source", to_json(report.sample_source)},
           {"timed_on", report.has_device_time ? "device" : "host"}};
  add_figures(report, report.figures, out);
  add_lines(report, out);
  add_setup_and_memory(report, out);
  add_parallelism(report.parallelism, out);
  out.update({{"mfu", report.mfu ? Json(report.mfu->share()) : Json()},
              {"joules_per_sample", or_null(report.joules_per_sample)},
              {"slowest_steps", Json::array()},
              {"gpus", Json::array()},
              {"per_rank", Json::array()},
              {"scopes", Json::array()},
              {"notes", report.notes},
              {"unknown", report.unknown}});
  for (const analysis::Finding& finding : report.findings) out["findings"].push_back(to_json(finding));
  for (const analysis::SlowStep& step : report.slowest_steps) out["slowest_steps"].push_back(to_json(step));
  for (const analysis::GpuReport& gpu : report.gpus) out["gpus"].push_back(to_json(gpu));
  for (const analysis::RankReport& rank : report.ranks) out["per_rank"].push_back(to_json(report, rank));
  for (const auto& [track, nodes] : report.scopes.tracks()) add_scopes(*nodes, track, out["scopes"]);
  return json_text(out);
}

}  // namespace stepwatch::output
