#include "measure/applied.hpp"

#include <algorithm>

namespace stepwatch::analysis {
namespace {

void add_applied(const Timeline& timeline, std::vector<Applied>& all) {
  for (const Applied& own : timeline.properties.applied) {
    const auto known = std::ranges::find(all, own.setting, &Applied::setting);
    if (known == all.end()) {
      all.push_back(own);
      continue;
    }
    if (known->refusal.empty()) known->refusal = own.refusal;
    for (const Edit& edit : own.edits) {
      if (std::ranges::count(known->edits, edit) == 0) known->edits.push_back(edit);
    }
  }
}

}  // namespace

std::vector<Applied> applied_to(const Job& job) {
  std::vector<Applied> all;
  for (const Timeline& launcher : job.launchers) add_applied(launcher, all);
  for (const Rank& rank : job.ranks) {
    for (const Process& process : rank.processes) add_applied(process.timeline, all);
  }
  return all;
}

std::string applied_text(const std::vector<Applied>& all) {
  std::string text;
  for (const Applied& each : all) {
    if (!each.edits.empty()) text += (text.empty() ? "" : ", ") + each.setting + "=" + each.value;
  }
  return text;
}

}  // namespace stepwatch::analysis
