// What `stepwatch try` found, for a terminal and for a script.
#pragma once

#include <string>
#include <vector>

#include "trials/search.hpp"

namespace stepwatch::output {

struct TryReport {
  trials::SearchResult result;
  trials::Window window;
  std::string verdict;                 ///< Of the baseline.
  std::string command;                 ///< As a shell would take it.
  std::vector<std::string> leftovers;  ///< The files and folders that the trials have made.
  std::size_t trials = 0;
  double seconds = 0;
  bool was_interrupted = false;
};

std::string text_trials(const TryReport& report);
std::string json_trials(const TryReport& report);

}  // namespace stepwatch::output
