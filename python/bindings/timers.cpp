
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <utility>

#include "bindings.hpp"
#include "c_api.hpp"
#include "compat/timers/group.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using timing::Stopwatch;

/// Any str is a name, even one with the lone surrogates that a file's name can have.
std::string name_bytes(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) {
    PyErr_Format(PyExc_TypeError, "a timer's name must be a str, not %s", Py_TYPE(name.ptr())->tp_name);
    throw nb::python_error();
  }
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogatepass"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

nb::object name_text(std::string_view bytes) {
  return steal_or_throw(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "surrogatepass"));
}

/// Carries Ctrl-C and SystemExit past the handler of a failed gather.
struct Interruption {
  nb::python_error error;
};

/// The `Ranks` of timers.pyi.
class PythonRanks final : public Communicator {
 public:
  explicit PythonRanks(nb::handle ranks) : ranks_(ranks) {}

  [[nodiscard]] int rank() const override { return nb::cast<int>(ranks_.attr("rank")); }
  [[nodiscard]] int size() const override { return nb::cast<int>(ranks_.attr("size")); }
  void barrier() override { call("barrier"); }

  std::vector<std::string> all_gather(std::string_view bytes) override {
    std::vector<std::string> parts;
    for (const nb::handle part : call("all_gather", nb::bytes(bytes.data(), bytes.size()))) {
      nb::bytes each;
      parts.push_back(nb::try_cast(part, each) ? std::string{each.c_str(), each.size()} : std::string{});
    }
    return parts;
  }

 private:
  template <typename... Arguments>
  nb::object call(const char* method, const Arguments&... arguments) {
    try {
      return ranks_.attr(method)(arguments...);
    } catch (nb::python_error& error) {
      // NOLINTNEXTLINE(bugprone-std-exception-baseclass): that is its purpose.
      if (!error.matches(PyExc_Exception)) throw Interruption{std::move(error)};
      const std::string text = name_bytes(nb::str(error.value()));
      throw Error(name_bytes(nb::inst_name(error.value())) + ": " + text.substr(0, text.find('\n')));
    }
  }

  nb::handle ranks_;
};

template <typename Action>
auto with_ranks(nb::handle ranks, const Action& action) {
  PythonRanks communicator{ranks};
  try {
    return action(ranks.is_none() ? nullptr : &communicator);
  } catch (Interruption& interruption) {
    throw std::move(interruption.error);
  }
}

GatherOptions gather_options(nb::handle names, double normalizer, bool reset, bool barrier) {
  GatherOptions options{.normalizer = normalizer, .reset = reset, .barrier = barrier};
  if (names.is_none()) return options;
  if (nb::isinstance<nb::str>(names)) throw nb::type_error("names must be a list of names, not one str");
  options.names.emplace();
  for (const nb::handle name : names) options.names->push_back(name_bytes(name));
  return options;
}

nb::object text_or_none(const std::optional<std::string>& text) { return text ? name_text(*text) : nb::none(); }

void bind_stopwatch(nb::module_& module) {
  nb::class_<Stopwatch>(module, "Stopwatch")
      .def(
          "__init__", [](Stopwatch* self, nb::handle name) { new (self) Stopwatch{name_bytes(name), false}; },
          "name"_a.none())
      .def("start",
           [](Stopwatch& self, bool nvtx_push) {
             open_if_pending();
             if (nvtx_push) self.open_range();
             self.start();
           })
      .def("stop", &Stopwatch::stop)
      .def("reset", &Stopwatch::reset)
      .def("elapsed", [](Stopwatch& self, bool reset) { return self.elapsed(reset).count(); })
      .def("active_time", [](Stopwatch& self) { return self.active_time().count(); })
      .def("set_elapsed", [](Stopwatch& self, double seconds) { self.set_elapsed(Seconds{seconds}); })
      .def("set_active_time", [](Stopwatch& self, double seconds) { self.set_active_time(Seconds{seconds}); });
}

void bind_group(nb::module_& module) {
  using timing::Group;
  nb::class_<GatherOptions>(module, "GatherOptions");  // NOLINT(bugprone-unused-raii): it registers the type.
  module.def("gather_options", gather_options, "names"_a.none(), "normalizer"_a, "reset"_a, "barrier"_a);
  nb::class_<Group>(module, "Group")
      .def("__init__", [](Group* self, int level, std::string_view option,
                          bool strict) { new (self) Group{level, timing::log_option_named(option), strict}; })
      .def(
          "find",
          [](Group& self, nb::handle name, std::optional<int> level) { return self.find(name_bytes(name), level); },
          "name"_a.none(), "level"_a.none())
      .def(
          "table",
          [](Group& self, const GatherOptions& options, nb::handle ranks) {
            return text_or_none(with_ranks(ranks, [&](Communicator* all) { return self.table(options, all); }));
          },
          "options"_a, "ranks"_a.none())
      .def(
          "table_for",
          [](Group& self, std::optional<int> rank, const GatherOptions& options, nb::handle ranks) {
            return text_or_none(
                with_ranks(ranks, [&](Communicator* all) { return self.table_for(rank, options, all); }));
          },
          "rank"_a.none(), "options"_a, "ranks"_a.none())
      .def(
          "maxima",
          [](Group& self, const GatherOptions& options, nb::handle ranks) {
            const nb::dict maxima;
            for (const auto& row : with_ranks(ranks, [&](Communicator* all) { return self.figures(options, all); })) {
              maxima[name_text(row.name)] = row.max().count();
            }
            return maxima;
          },
          "options"_a, "ranks"_a.none());
}

}  // namespace

void bind_timers(nb::module_& module) {
  module.attr("MAX_LEVEL") = timing::max_level;
  bind_stopwatch(module);
  bind_group(module);
  bind_timer_shortcuts(module);
  module.def("refuse_dummy_reading", timing::refuse_dummy_reading);
}

}  // namespace stepwatch::python
