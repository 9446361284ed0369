// One `next()` of a loader's iterator: the wait, and whom it is for.
#include <utility>
#include <vector>

#include "activity.hpp"
#include "batch.hpp"
#include "c_api.hpp"
#include "log/torch_names.hpp"
#include "model_input.hpp"
#include "probes/host/wait_probe.hpp"
#include "probes/python/workers.hpp"
#include "tracer/control.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using session::Activity;

/// The members of the tuple that `tag_iterator` in _hooks/calls.py makes.
enum Tag : std::uint8_t { tag_loader, tag_batch_size, tag_workers, tag_pids };

PyObject* iterator_tags = nullptr;  // A dict, by each iterator's id.

PyObject* tag_iterator = nullptr;

struct Names {
  PyObject* task_info = PyUnicode_InternFromString(torch_names::loader_tasks_attribute);
  PyObject* next_index = PyUnicode_InternFromString(torch_names::loader_next_index_attribute);
};
const Names* interned = nullptr;

[[gnu::hot]] std::optional<std::uint64_t> size_from(nb::handle number) {
  if (!number || !PyLong_Check(number.ptr())) return std::nullopt;
  int overflow = 0;
  const long long size = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  return size < 0 ? std::nullopt : std::optional{static_cast<std::uint64_t>(size)};
}

/// Null unless `tuple` is one, and has that member.
nb::handle member(nb::handle tuple, std::uint64_t index) {
  if (!tuple || !PyTuple_Check(tuple.ptr()) || std::cmp_greater_equal(index, PyTuple_GET_SIZE(tuple.ptr()))) return {};
  return PyTuple_GET_ITEM(tuple.ptr(), static_cast<Py_ssize_t>(index));
}

/// The process whose batch is next, unless the pass is over or the iterator works in another way.
std::optional<pid_t> awaited_worker(PyObject* iterator, nb::handle pids) {
  const nb::object tasks = attribute(iterator, interned->task_info);
  const nb::object index = attribute(iterator, interned->next_index);
  if (!tasks || !index || !PyDict_Check(tasks.ptr())) return std::nullopt;
  const auto worker = size_from(member(PyDict_GetItem(tasks.ptr(), index.ptr()), 0));
  const auto pid = worker ? size_from(member(pids, *worker)) : std::nullopt;
  return pid ? std::optional{static_cast<pid_t>(*pid)} : std::nullopt;
}

[[gnu::hot]] nb::object tag_of(PyObject* iterator) {
  const nb::object id = tolerate(PyLong_FromVoidPtr(iterator));
  return nb::borrow(id ? PyDict_GetItem(iterator_tags, id.ptr()) : nullptr);
}

/// The watchdog samples the workers of the loader that was last fetched from.
[[gnu::hot]] void note_workers(nb::handle pids) {
  static std::optional<std::uint64_t> noted_first;
  const auto first = size_from(member(pids, 0));
  if (std::exchange(noted_first, first) == first) return;
  std::vector<pid_t> workers;
  while (const auto pid = size_from(member(pids, workers.size()))) workers.push_back(static_cast<pid_t>(*pid));
  probes::set_workers(workers);
}

/// Returns the loader's number.
[[gnu::hot]] std::uint64_t begin_fetch(PyObject* iterator, session::Batch& batch) {
  nb::object tag = tag_of(iterator);
  const auto add_tag = [iterator] { return PyObject_CallOneArg(tag_iterator, iterator); };
  if (!tag && tag_iterator != nullptr && tolerate(untraced(add_tag))) tag = tag_of(iterator);
  const std::uint64_t loader = number_of(size_from(member(tag, tag_loader)).value_or(0));
  session::begin(Activity::fetch, loader);
  note_workers(member(tag, tag_pids));

  probes::WaitProbe& probe = probes::wait_probe();
  if (size_from(member(tag, tag_workers)) == 0) {
    probe.begin(probes::this_thread);
  } else {
    probe.begin(probe.can_afford() ? awaited_worker(iterator, member(tag, tag_pids)) : std::nullopt);
  }
  batch.nominal_samples = size_from(member(tag, tag_batch_size));
  return loader;
}

}  // namespace

[[gnu::hot]] PyObject* fetch(vectorcallfunc entry, PyObject* function, PyObject* iterator) {
  session::Batch batch;
  const std::uint64_t loader = begin_fetch(iterator, batch);
  tracing::pause("next");  // A dataset may run any amount of Python, and the samples see it.
  PyObject* result = entry(function, &iterator, 1, nullptr);
  if (result == nullptr) {
    const bool is_exhausted = PyErr_ExceptionMatches(PyExc_StopIteration) != 0;
    session::end(Activity::fetch, is_exhausted ? log::Outcome::exhausted : log::Outcome::raised);
    tracing::resume();
    return nullptr;
  }
  measure_batch(result, loader, batch);
  session::end_fetch(batch);
  set_batch_is_counted(batch.samples.has_value());
  tracing::note_batch();
  tracing::resume();
  return result;
}

void bind_fetch(nb::module_& module) {
  interned = new Names;
  iterator_tags = nb::dict().release().ptr();
  module.attr("iterator_tags") = nb::handle(iterator_tags);
  module.def("note_samples", [](std::uint64_t samples) { record::emit(log::Kind::batch_samples, samples); });
  module.def("configure_fetch",
             [](nb::callable tag_stray_iterator) { tag_iterator = tag_stray_iterator.release().ptr(); });
}

}  // namespace stepwatch::python
