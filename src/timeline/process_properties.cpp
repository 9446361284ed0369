#include "timeline/process_properties.hpp"

#include "base/text.hpp"
#include "log/decoder.hpp"

namespace stepwatch::analysis {
namespace {

/// Calls `visit(rest of the key, value)` for each property that begins with `prefix` and isn't empty.
template <typename Visit>
void for_each_under(const log::Properties& properties, std::string_view prefix, Visit visit) {
  for (auto at = properties.lower_bound(prefix); at != properties.end() && at->first.starts_with(prefix); ++at) {
    if (!at->second.empty()) visit(std::string_view{at->first}.substr(prefix.size()), std::string_view{at->second});
  }
}

/// A caller or a parent has a lower number, so even a damaged log has no circle.
void parse_lines(const log::Properties& properties, ProcessProperties& parsed) {
  namespace key = log::key;
  for_each_under(properties, key::site_prefix, [&](std::string_view id, std::string_view text) {
    const auto number = parse_number<std::uint32_t>(id);
    auto site = log::parse_site(text, log::text_of(properties, std::string{key::source_prefix}.append(id)));
    if (site && number && site->caller < number) parsed.sites[*number] = std::move(*site);
  });
  for_each_under(properties, key::module_prefix, [&](std::string_view id, std::string_view text) {
    const auto number = parse_number<std::uint32_t>(id);
    auto module = log::parse_module(text);
    if (module && number && module->parent < *number) parsed.modules[*number] = std::move(*module);
  });
  for_each_under(properties, key::trace_prefix, [&](std::string_view id, std::string_view text) {
    if (const auto number = parse_number<std::uint64_t>(id)) parsed.traces[*number] = log::parse_step_trace(text);
  });
  for_each_under(properties, key::survey_prefix, [&](std::string_view id, std::string_view text) {
    if (const auto number = parse_number<std::uint64_t>(id)) parsed.surveys[*number] = log::parse_step_survey(text);
  });
  parsed.anomaly_switch = parse_number<std::uint32_t>(log::text_of(properties, key::anomaly_switch));
  for (std::string_view text = log::text_of(properties, key::startup); !text.empty();) {
    const auto site = parse_number<std::uint32_t>(take_until(text, ' '));
    const auto ms = parse_number<std::uint32_t>(take_until(text, '\n'));
    if (site && ms) parsed.startup_ms[*site] = *ms;
  }
}

void parse_inspections(const log::Properties& properties, ProcessProperties& parsed) {
  namespace key = log::key;
  for_each_under(properties, key::setup_prefix,
                 [&](std::string_view name, std::string_view text) { parsed.setup.emplace(name, text); });
  const auto bytes = [&](std::string_view name) -> std::optional<double> {
    return parse_number<std::uint64_t>(log::text_of(properties, std::string{key::memory_prefix}.append(name)));
  };
  parsed.memory = {.parameters = bytes("parameters"),
                   .trained = bytes("trained"),
                   .gradients = bytes("gradients"),
                   .optimizer = bytes("optimizer"),
                   .activations = bytes("activations"),
                   .resident = bytes("resident")};
  if (std::string_view text = log::text_of(properties, key::leak); !text.empty()) {
    const bool keeps_graphs = take_until(text, ' ') == "graphs";
    LeakingVariable leak{.name = std::string{text},
                         .keeps_graphs = keeps_graphs,
                         .max_bytes = parse_number<std::uint64_t>(log::text_of(properties, key::leak_limit)),
                         .sites = {}};
    for_each_under(properties, key::leak_site_prefix, [&leak](std::string_view, std::string_view site) {
      if (const auto number = parse_number<std::uint32_t>(site)) leak.sites.push_back(*number);
    });
    parsed.leak = std::move(leak);
  }
  const auto number = [&](const char* name) { return parse_number<std::uint32_t>(log::text_of(properties, name)); };
  parsed.module_hooks = {.first = number(key::first_module_hooks).value_or(0),
                         .latest = number(key::module_hooks).value_or(0),
                         .site = number(key::module_hooks_site)};
  parsed.graph_nodes = number(key::graph_nodes).value_or(0);
  parsed.embedded_tokens = number(key::embedded_tokens);
  std::string_view denormals = log::text_of(properties, key::denormals);
  parsed.denormals.share = std::min(parse_number<std::uint16_t>(take_until(denormals, ' ')).value_or(0) / 1e3, 1.0);
  parsed.denormals.is_in_optimizer = denormals == "optimizer";
}

void parse_phase_lines(log::Phase phase, std::string_view text, std::vector<PhaseLines>& all) {
  while (!text.empty()) {
    all.push_back({.phase = phase,
                   .first = take_number(text),
                   .last = take_number(text),
                   .callee = std::string{take_until(text, ' ')},
                   .file = std::string{take_until(text, '\n')}});
  }
}

void parse_applied(const log::Properties& properties, std::vector<Applied>& all) {
  namespace key = log::key;
  for_each_under(properties, key::apply_prefix, [&](std::string_view setting, std::string_view value) {
    const auto text_under = [&](std::string_view prefix) {
      return log::text_of(properties, std::string{prefix}.append(setting));
    };
    Applied applied{.setting = std::string{setting},
                    .value = std::string{value},
                    .edits = {},
                    .refusal = std::string{text_under(key::apply_refusal_prefix)}};
    for (std::string_view text = text_under(key::apply_edits_prefix); !text.empty();) {
      applied.edits.push_back({.call = std::string{take_until(text, '\t')},
                               .code = std::string{take_until(text, '\t')},
                               .where = std::string{take_until(text, '\n')}});
    }
    all.push_back(std::move(applied));
  });
}

void parse_prefixed(const log::Properties& properties, ProcessProperties& parsed) {
  namespace key = log::key;
  for_each_under(properties, key::group_prefix, [&](std::string_view id, std::string_view text) {
    const auto number = parse_number<std::uint16_t>(id);
    if (auto group = log::parse_group(text); group && number) parsed.groups[*number] = std::move(*group);
  });
  for_each_under(properties, key::phase_lines_prefix, [&](std::string_view name, std::string_view text) {
    if (const auto phase = log::phase_named(name)) parse_phase_lines(*phase, text, parsed.phase_lines);
  });
  for_each_under(properties, key::version_prefix,
                 [&](std::string_view package, std::string_view text) { parsed.versions.emplace(package, text); });
  for_each_under(properties, key::unsampled_prefix, [&](std::string_view name, std::string_view why) {
    const auto index = static_cast<std::size_t>(std::ranges::find(log::gauge_names, name) - log::gauge_names.begin());
    if (index < log::gauge_count) parsed.why_unsampled[index] = why;
  });
  for_each_under(properties, key::unhooked_prefix, [&](std::string_view name, std::string_view why) {
    if (const auto phase = log::phase_named(name)) parsed.why_unhooked[index_of(*phase)] = why;
  });
  for_each_under(properties, key::exit_prefix, [&](std::string_view id, std::string_view text) {
    const bool is_after_stop = text.ends_with(log::after_stop_word);
    if (is_after_stop) text.remove_suffix(log::after_stop_word.size());
    if (const auto pid = parse_integer(id)) {
      parsed.seen_exits[*pid] = {
          .wait_status = parse_integer(text),
          .is_after_stop = is_after_stop,
          .is_after_oom_kill = properties.contains(std::string{key::oom_kill_prefix}.append(id))};
    }
  });
  for_each_under(properties, key::stopped_prefix, [&](std::string_view id, std::string_view text) {
    if (const auto pid = parse_integer(id)) parsed.stop_is_overdue[*pid] = text == log::overdue_word;
  });
}

}  // namespace

ProcessProperties parse_properties(const log::Properties& properties) {
  namespace key = log::key;
  const auto text = [&](std::string_view name) { return log::text_of(properties, name); };
  const auto integer = [&](std::string_view name) { return log::integer_of(properties, name); };
  const auto positive = [&](std::string_view name) { return integer(name) > 0 ? integer(name) : std::nullopt; };
  const auto count = [&](std::string_view name) { return std::min(positive(name), {max_resource_count}); };

  ProcessProperties parsed;
  parsed.is_launcher = text(key::role) == log::launcher_role;
  parsed.is_imported = properties.contains(key::imported_from);
  parsed.is_past_warmup = parsed.is_imported && !properties.contains(key::unscheduled);
  parsed.command = text(key::command);
  parsed.host = text(key::host);
  parsed.pid = integer(key::pid);
  if (properties.contains(key::origin_unix_ns)) parsed.origin_unix_ns = log::unix_origin_ns(properties);

  if (const auto rank = integer(key::rank)) parsed.rank = std::clamp<std::int64_t>(*rank, 0, max_resource_count);
  parsed.world_size = count(key::world_size);
  parsed.local_size = count(key::local_size).value_or(1);
  parsed.usable_cpus = count(key::usable_cpus);
  parsed.threads = count(key::threads);
  parsed.usable_memory_kib = integer(key::usable_memory_kib);

  parsed.sharding = text(key::sharding);
  parsed.optimizer = text(key::optimizer);
  if (text(key::optimizer_kind) == "fusable") parsed.optimizer_kind = OptimizerKind::fusable;
  if (text(key::optimizer_kind) == "custom") parsed.optimizer_kind = OptimizerKind::custom;
  parsed.flops = {.per_step = log::parse_flops_amount(text(key::flops_per_step)),
                  .dtype = log::dtype_named(text(key::flops_dtype)),
                  .peak_per_s = log::parse_flops_amount(text(key::peak_flops))};

  parsed.gpu_uuid = text(key::gpu_uuid);
  parsed.gpu_name = text(key::gpu_name);
  parsed.gpu_is_mig = parsed.gpu_uuid.starts_with("MIG-") || integer(key::gpu_is_mig) == 1;
  parsed.gpu_memory_total_kib = positive(key::gpu_memory_total_kib);
  parsed.gpu_max_sm_clock_mhz = positive(key::gpu_max_sm_clock_mhz);
  parsed.gpu_power_limit_mw = positive(key::gpu_power_limit_mw);
  parsed.gpu_default_power_limit_mw = positive(key::gpu_default_power_limit_mw);
  parsed.gpu_unseen_ns = integer(key::gpu_unseen_ns);
  for_each_under(properties, key::gpu_wait_prefix, [&](std::string_view, std::string_view wait) {
    parsed.gpu_waits.push_back(log::parse_gpu_wait(wait));
  });

  parsed.gpu_failure = text(key::gpu_failure);
  parsed.device_time_failure = text(key::device_time_failure);
  parsed.stacks_failure = text(key::stacks_failure);
  parsed.workers_failure = text(key::workers_failure);
  parsed.why_untraced = text(key::untraced);
  parsed.is_unprotected = properties.contains(key::unprotected);
  parsed.reached_size_limit = !text(key::size_limit_reached).empty();

  parsed.ending = log::ending_of(properties);
  parsed.end_ns = std::clamp<std::int64_t>(integer(key::end_ns).value_or(0), 0, log::time_limit_ns);
  parsed.ending_detail = text(key::ending_detail);
  parsed.exception_message = text(key::exception_message);
  parsed.exception_phase = log::phase_named(text(key::exception_phase));
  if (const auto stacks = log::parse_stacks(text(key::exception_stack)); !stacks.empty()) {
    parsed.exception_stack = stacks.front();
  }
  parsed.stall = log::parse_stall(text(key::stall));
  parsed.stall_stacks = log::parse_stacks(text(key::stall_stacks));
  parsed.collective_timeout_ms = integer(key::collective_timeout_ms);
  parsed.was_told_to_stop = properties.contains(key::told_to_stop);

  parse_prefixed(properties, parsed);
  parse_applied(properties, parsed.applied);
  parse_inspections(properties, parsed);
  parse_lines(properties, parsed);
  return parsed;
}

const log::ProcessGroup* ProcessProperties::group_for(log::GroupRole role) const {
  const log::ProcessGroup* largest = nullptr;
  for (const auto& [number, group] : groups) {
    if (group.role == role && group.size() > (largest == nullptr ? 1 : largest->size())) largest = &group;
  }
  return largest;
}

bool ProcessProperties::is_native(std::string_view dtype) const {
  for (std::string_view names = setting("native_dtypes"); !names.empty();) {
    if (take_until(names, ' ') == dtype) return true;
  }
  return false;
}

}  // namespace stepwatch::analysis
