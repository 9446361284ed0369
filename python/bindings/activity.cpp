#include "activity.hpp"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "c_api.hpp"
#include "device.hpp"
#include "grad_mode.hpp"
#include "log/site.hpp"
#include "model_input.hpp"
#include "record/record.hpp"
#include "step_listener.hpp"
#include "tracer/control.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using session::Activity;

PyObject* training_name = nullptr;
PyObject* next_backward_callback = nullptr;

constinit bool has_optimizer = false;

/// Takes over a reference. An error counts as true.
bool is_true(PyObject* value) {
  if (value == nullptr) forget_error();
  const bool result = value != Py_False;
  Py_XDECREF(value);
  return result;
}

bool begin_if_wanted(Activity activity) {
  const bool wanted = wants(activity);
  if (wanted) begin_activity(activity, 0, std::nullopt);
  return wanted;
}

/// For gc.callbacks, which pass "start" or "stop".
PyObject* on_gc(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  if (count > 0 && hooks_enabled && PyUnicode_Check(args[0]) != 0) {
    const bool is_start = PyUnicode_CompareWithASCIIString(args[0], "start") == 0;
    is_start ? session::begin_gc() : session::end_gc();
    tracing::note_collection(is_start);
  }
  Py_RETURN_NONE;
}

/// The same few objects come round in every step. Finding them here spares the hash table's cache misses.
constinit std::array<std::pair<std::uintptr_t, std::uint64_t>, 8> recent_numbers{};

[[gnu::noinline]] std::uint64_t look_up_number(std::uintptr_t address) {
  constexpr std::size_t max_remembered = 65'536;
  static auto& numbers = *new std::unordered_map<std::uintptr_t, std::uint64_t>;  // Threads outlive static objects.
  static std::uint64_t count = 0;
  if (numbers.size() == max_remembered) numbers.clear();
  std::uint64_t& number = numbers[address];
  if (number == 0) number = ++count;
  std::ranges::rotate(recent_numbers, recent_numbers.end() - 1);
  recent_numbers.front() = {address, number};
  return number;
}

}  // namespace

[[gnu::hot]] std::uint64_t number_of(std::uintptr_t address) {
  for (const auto& [known, number] : recent_numbers) {
    if (known == address) return number;
  }
  return look_up_number(address);
}

[[gnu::hot]] std::optional<bool> is_training(Activity activity, PyObject* module) {
  if (activity != Activity::forward || module == nullptr) return std::nullopt;
  return is_true(PyObject_GetAttr(module, training_name));
}

[[gnu::hot]] void begin_activity(Activity activity, std::uintptr_t source, std::optional<bool> training) {
  std::uint64_t value = source == 0 ? 0 : number_of(source);
  if (activity == Activity::backward && next_backward_callback != nullptr) call_once(next_backward_callback);
  if (memory_stats_getter != nullptr) record_torch_memory(activity);
  if (activity == Activity::forward || activity == Activity::compiled_call) {
    value = latest_forward = log::forward_value(value, is_grad_enabled(), training.value_or(true));
  }
  session::begin(activity, value);
  tracing::note_activity();
}

[[gnu::hot]] void after_activity(Activity activity, std::uintptr_t source) {
  if (activity == Activity::update) {
    has_optimizer = true;
    set_batch_is_counted(false);
    tracing::after_update(source);
  }
  if (has_optimizer || session::open_activities != 0) return;
  // The gradients of a model in eval mode are for an attack or a saliency map.
  const bool is_gradient = activity == Activity::gradient && (latest_forward & log::forward_in_training_mode) != 0;
  if (!is_gradient && activity != Activity::backward) return;
  const auto presumption = is_gradient ? log::Presumption::gradient : log::Presumption::backward;
  session::end_presumed_step(presumption);
  set_batch_is_counted(false);
  tracing::after_step(log::Kind::presumed_step, static_cast<std::uint64_t>(presumption));
}

void bind_activity(nb::module_& module) {
  for (std::size_t i = 0; i < session::activity_rules.size(); ++i) module.attr(session::activity_rules[i].name) = i;
  training_name = PyUnicode_InternFromString("training");

  module.def("enable_hooks", [](bool enabled) {
    if (std::exchange(hooks_enabled, enabled) == enabled) return;
    forget_inputs();
    tracing::reset();
  });
  module.def("forget_open_activities", session::forget_open_activities);
  module.def("at_next_backward", [](nb::callable callback) {
    Py_XDECREF(std::exchange(next_backward_callback, callback.release().ptr()));
  });
  module.def("note_new_optimizer", [](nb::handle optimizer, bool has_trained_model) {
    const std::uint64_t number = number_of(reinterpret_cast<std::uintptr_t>(optimizer.ptr()));
    if (hooks_enabled) record::emit(log::Kind::optimizer_made, log::optimizer_made_value(number, has_trained_model));
    has_optimizer = true;
    forget_inputs();
    tracing::note_new_optimizer();
  });
  module.def("expect_updates", [] { has_optimizer = true; });
  module.def("note_steps_at_once", [](std::uint64_t steps) {
    static std::uint64_t total = 0;  // No hook sees these steps end, so the tracer doesn't count them.
    record::emit(log::Kind::steps_at_once, steps);
    tell_step_listener(total += steps);
  });
  module.def("note_micro_batch", [](std::uint16_t stage, std::uint8_t pass) {
    const log::MicroBatch micro_batch{.pass = static_cast<log::MicroBatch::Pass>(pass), .stage = stage};
    if (wants(Activity::forward)) record::emit(log::Kind::micro_batch, micro_batch.value());
  });
  module.def("note_cell", [] {
    if (hooks_enabled) record::emit(log::Kind::cell_begin);
  });
  module.def("wants", [](int activity) { return wants(static_cast<Activity>(activity)); });
  module.def("begin", [](int activity) { return begin_if_wanted(static_cast<Activity>(activity)); });
  module.def("end", [](int activity) { session::end(static_cast<Activity>(activity), log::Outcome::returned); });
  // Dynamo never sees the tracer: it could take that for a reason to compile anew.
  module.def("enter_compiled_call", [] {
    const bool wanted = begin_if_wanted(Activity::compiled_call);
    tracing::pause(log::compiled_region);
    return wanted;
  });
  module.def("leave_compiled_call", [](bool was_wanted) {
    if (was_wanted) session::end(Activity::compiled_call, log::Outcome::returned);
    tracing::resume();
  });
  module.def("describe_loader", session::describe_loader, "workers"_a, "started_workers"_a, "batch_size"_a.none());

  static PyMethodDef gc_definition{
      .ml_name = "on_gc", .ml_meth = as_method(on_gc), .ml_flags = METH_FASTCALL, .ml_doc = nullptr};
  add_builtin(module, gc_definition);
}

}  // namespace stepwatch::python
