#include "iterator_tags.hpp"

#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "c_api.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

struct TaggedIterator {
  IteratorTag tag;
  std::vector<pid_t> pids;
  nb::object reference;  ///< A weak one, whose callback erases this.
};

std::unordered_map<const PyObject*, TaggedIterator>& tagged_iterators() {
  static auto& all = *new std::unordered_map<const PyObject*, TaggedIterator>;  // Threads outlive static objects.
  return all;
}

/// Most fetches are from the same one as the last, which spares them the hash table's cache misses.
struct LatestTagged {
  const PyObject* iterator = nullptr;
  IteratorTag tag;
};
constinit LatestTagged latest_tagged;

[[gnu::noinline]] bool make_latest(const PyObject* iterator) {
  const auto found = tagged_iterators().find(iterator);
  if (found == tagged_iterators().end()) return false;
  latest_tagged = {.iterator = iterator, .tag = found->second.tag};
  return true;
}

/// `address` is that of an iterator that is gone, as an integer.
PyObject* erase_tag(PyObject* address, PyObject* /*reference*/) {
  latest_tagged = {};
  tagged_iterators().erase(static_cast<PyObject*>(PyLong_AsVoidPtr(address)));
  Py_RETURN_NONE;
}

void set_tag(nb::handle iterator, nb::handle loader_id, nb::handle batch_size, nb::handle workers,
             const nb::tuple& pids) {
  static PyMethodDef erase{.ml_name = "erase_tag", .ml_meth = erase_tag, .ml_flags = METH_O, .ml_doc = nullptr};
  const nb::object address = steal_or_throw(PyLong_FromVoidPtr(iterator.ptr()));
  const nb::object callback = steal_or_throw(PyCFunction_New(&erase, address.ptr()));
  TaggedIterator tagged{.tag = {.loader_id = size_from(loader_id).value_or(0),
                                .batch_size = size_from(batch_size),
                                .workers = size_from(workers)},
                        .pids = {},
                        .reference = steal_or_throw(PyWeakref_NewRef(iterator.ptr(), callback.ptr()))};
  for (const nb::handle each : pids) {
    const auto pid = size_from(each);
    if (!pid) break;
    tagged.pids.push_back(static_cast<pid_t>(*pid));
  }
  if (!tagged.pids.empty()) tagged.tag.first_pid = tagged.pids.front();
  latest_tagged = {};
  tagged_iterators()[iterator.ptr()] = std::move(tagged);
}

}  // namespace

[[gnu::hot]] std::optional<IteratorTag> tag_of(PyObject* iterator) {
  if (latest_tagged.iterator != iterator && !make_latest(iterator)) return std::nullopt;
  return latest_tagged.tag;
}

std::span<const pid_t> worker_pids_of(PyObject* iterator) {
  const auto found = tagged_iterators().find(iterator);
  return found == tagged_iterators().end() ? std::span<const pid_t>{} : found->second.pids;
}

std::optional<std::uint64_t> size_from(nb::handle number) {
  if (!number || !PyLong_Check(number.ptr())) return std::nullopt;
  int overflow = 0;
  const long long size = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  return size < 0 ? std::nullopt : std::optional{static_cast<std::uint64_t>(size)};
}

void bind_iterator_tags(nb::module_& module) {
  module.def("tag_iterator", set_tag, "iterator"_a, "loader_id"_a, "batch_size"_a.none(), "workers"_a.none(), "pids"_a);
  module.def("has_iterators", [] { return !tagged_iterators().empty(); });
}

}  // namespace stepwatch::python
