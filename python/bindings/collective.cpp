#include "collective.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <utility>

#include "activity.hpp"
#include "c_api.hpp"
#include "log/properties.hpp"
#include "record/record.hpp"
#include "tensor.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using log::Collective;
using log::CollectiveKind;

// Python's lock guards these.
PyTypeObject* process_group_type = nullptr;
PyObject* group_numbers = nullptr;  // A dict, by each group's id. None's is that of the default group.
PyObject* number_group = nullptr;

STEPWATCH_DETAIL_FAST_TLS constinit thread_local bool is_in_collective = false;

/// By the address of their `Work`, of which nothing is held. One that is pushed out counts as the latest collective.
std::pair<const PyObject*, Collective>& slot_of(const PyObject* work) {
  static constinit std::array<std::pair<const PyObject*, Collective>, 251> started{};
  return started[reinterpret_cast<std::uintptr_t>(work) % started.size()];
}

bool is_named() { return !is_in_collective && wants(session::Activity::communication); }

std::uint16_t number_of_group(PyObject* group) {
  const nb::object id = tolerate(PyLong_FromVoidPtr(group));
  nb::object number = nb::borrow(id ? PyDict_GetItem(group_numbers, id.ptr()) : nullptr);
  if (!number) number = tolerate(untraced([group] { return PyObject_CallOneArg(number_group, group); }));
  const long value = number && PyLong_Check(number.ptr()) ? PyLong_AsLong(number.ptr()) : 0;
  return std::cmp_less_equal(value, Collective::max_group) ? static_cast<std::uint16_t>(value) : 0;
}

/// A list has a piece for each rank, unless it is of tensors that are broadcast or reduced together.
std::uint64_t bytes_in(PyObject* argument, CollectiveKind kind) {
  if (!PyList_Check(argument)) return bytes_of(argument);
  const Py_ssize_t size = PyList_GET_SIZE(argument);
  if (size == 0 || kind == CollectiveKind::broadcast || kind == CollectiveKind::all_reduce) return 0;
  return static_cast<std::uint64_t>(size) * bytes_of(nb::borrow(PyList_GET_ITEM(argument, 0)));
}

}  // namespace

CollectiveKind collective_named(std::string_view name) {
  const auto* const found = std::ranges::find(log::collective_names, name);
  if (found == log::collective_names.end()) throw nb::value_error("no collective has that name");
  return static_cast<CollectiveKind>(found - log::collective_names.begin());
}

std::optional<Collective> begin_collective(CollectiveKind kind, const Call& call) {
  if (!is_named()) return std::nullopt;
  Collective collective{.kind = kind};
  PyObject* group = Py_None;
  for (PyObject* const argument : call.values()) {
    if (PyObject_TypeCheck(argument, process_group_type) != 0) group = argument;
    collective.bytes = std::max(collective.bytes, bytes_in(argument, kind));
  }
  collective.group = number_of_group(group);
  session::note_collective(collective);
  is_in_collective = true;
  return collective;
}

void end_collective(const Collective& collective, PyObject* result) {
  is_in_collective = false;
  if (result != nullptr && result != Py_None) slot_of(result) = {result, collective};
}

void note_wait(CollectiveKind kind, const Call& call) {
  if (!is_named()) return;
  Collective awaited{.kind = kind};
  if (kind == CollectiveKind::unknown) {
    auto& [work, collective] = slot_of(call.argument(0));
    if (work == nullptr || work != call.argument(0)) return;
    work = nullptr;
    awaited = collective;
  }
  awaited.is_awaited = true;
  session::note_collective(awaited);
}

void bind_collective(nb::module_& module) {
  group_numbers = nb::dict().release().ptr();
  module.attr("group_numbers") = nb::handle(group_numbers);
  module.def("configure_collectives", [](nb::type_object group, nb::callable number_new_group) {
    process_group_type = reinterpret_cast<PyTypeObject*>(group.release().ptr());
    number_group = number_new_group.release().ptr();
  });
  module.def("describe_group", [](std::uint16_t number, std::string_view role, std::string_view description,
                                  std::string_view backend, const std::vector<std::int64_t>& ranks) {
    record::set_property(std::string{log::key::group_prefix} + std::to_string(number),
                         log::group_text(role, description, backend, ranks));
  });
  module.def("collective", [](std::string_view kind, nb::handle group, std::uint64_t bytes) {
    return Collective{.kind = collective_named(kind), .group = number_of_group(group.ptr()), .bytes = bytes}.value();
  });
  module.def("note_collective", [](std::uint64_t collective) {
    if (is_named()) session::note_collective(Collective::of_value(collective));
  });
}

}  // namespace stepwatch::python
