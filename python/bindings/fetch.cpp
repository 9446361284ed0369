// One `next()` of a loader's iterator: the wait, and whom it is for.
#include <utility>
#include <vector>

#include "activity.hpp"
#include "batch.hpp"
#include "c_api.hpp"
#include "iterator_tags.hpp"
#include "log/torch_names.hpp"
#include "model_input.hpp"
#include "probes/host/wait_probe.hpp"
#include "probes/python/workers.hpp"
#include "tracer/control.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using session::Activity;

PyObject* tag_iterator = nullptr;

struct Names {
  PyObject* task_info = PyUnicode_InternFromString(torch_names::loader_tasks_attribute);
  PyObject* next_index = PyUnicode_InternFromString(torch_names::loader_next_index_attribute);
};
const Names* interned = nullptr;

/// The process whose batch is next, unless the pass is over or the iterator works in another way.
[[gnu::noinline]] std::optional<pid_t> awaited_worker(PyObject* iterator) {
  const nb::object tasks = attribute(iterator, interned->task_info);
  const nb::object index = attribute(iterator, interned->next_index);
  if (!tasks || !index || !PyDict_Check(tasks.ptr())) return std::nullopt;
  PyObject* const task = PyDict_GetItem(tasks.ptr(), index.ptr());
  if (task == nullptr || !PyTuple_Check(task) || PyTuple_GET_SIZE(task) == 0) return std::nullopt;
  const auto worker = size_from(PyTuple_GET_ITEM(task, 0));
  const std::span<const pid_t> pids = worker_pids_of(iterator);
  return worker && *worker < pids.size() ? std::optional{pids[*worker]} : std::nullopt;
}

[[gnu::cold]] IteratorTag tag_stray(PyObject* iterator) {
  if (tag_iterator != nullptr) tolerate(untraced([iterator] { return PyObject_CallOneArg(tag_iterator, iterator); }));
  return tag_of(iterator).value_or(IteratorTag{});
}

/// The watchdog samples the workers of the loader that was last fetched from.
[[gnu::noinline]] void note_workers(PyObject* iterator) {
  const std::span<const pid_t> pids = worker_pids_of(iterator);
  probes::set_workers(std::vector<pid_t>{pids.begin(), pids.end()});
}

/// Returns the loader's number.
[[gnu::hot]] std::uint64_t begin_fetch(PyObject* iterator, session::Batch& batch) {
  static pid_t noted_first_pid = 0;
  const auto known = tag_of(iterator);
  const IteratorTag tag = known ? *known : tag_stray(iterator);
  const std::uint64_t loader = number_of(tag.loader_id);
  session::begin(Activity::fetch, loader);
  if (std::exchange(noted_first_pid, tag.first_pid) != tag.first_pid) note_workers(iterator);

  probes::WaitProbe& probe = probes::wait_probe();
  if (tag.workers == 0) {
    probe.begin(probes::this_thread);
  } else {
    probe.begin(probe.can_afford() ? awaited_worker(iterator) : std::nullopt);
  }
  batch.nominal_samples = tag.batch_size;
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
  module.def("note_samples", [](std::uint64_t samples) { record::emit(log::Kind::batch_samples, samples); });
  module.def("configure_fetch",
             [](nb::callable tag_stray_iterator) { tag_iterator = tag_stray_iterator.release().ptr(); });
}

}  // namespace stepwatch::python
