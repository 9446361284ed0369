// None of this runs Python code. That could be a lazy batch's own, with effects on the job, and the exception of
// a signal handler that ran inside it would be taken for ours.
#include "batch.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>
#include <utility>

#include "activity.hpp"
#include "bindings.hpp"
#include "c_api.hpp"
#include "samples.hpp"
#include "session/padding.hpp"
#include "tensor.hpp"
#include "tensor_layout.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

constexpr Py_ssize_t search_width = 32;

PyTypeObject* user_dict_type = nullptr;
PyObject* data_name = nullptr;
PyObject* input_ids_name = nullptr;
PyObject* attention_mask_name = nullptr;

/// What its first batch has shown of a loader.
struct LoaderBatches {
  bool is_new = true;
  std::size_t padded_tensor = 0;  ///< Its position among a batch's tensors.
  std::optional<session::Filling> filling;
  bool marks_padding = false;  ///< Its `attention_mask` does, instead of the real tokens.
  std::uint64_t record_size = 0;
  SampleCounter samples;
};

[[gnu::noinline]] LoaderBatches& look_up_batches(std::uint64_t loader) {
  constexpr std::size_t max_remembered = 1024;
  static auto& all = *new std::unordered_map<std::uint64_t, LoaderBatches>;  // Threads outlive static objects.
  if (all.size() > max_remembered) all.clear();
  return all[loader];
}

/// It holds until the next call. Most are for the same loader as the last.
[[gnu::hot]] LoaderBatches& batches_of(std::uint64_t loader) {
  static constinit std::pair<std::uint64_t, LoaderBatches*> latest{};
  if (latest.second == nullptr || latest.first != loader) latest = {loader, &look_up_batches(loader)};
  return *latest.second;
}

struct BatchTensors {
  std::size_t wanted = 1;
  std::size_t count = 0;
  std::array<nb::object, max_tensors> shapes{};
  std::array<nb::object, max_tensors> tensors{};  ///< Those that have a leading dimension, in order.
  nb::object input_ids{};
  nb::object attention_mask{};
};

/// Null unless the dict has a tensor under that key.
nb::object tensor_in(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItem(dict, key);
  return value != nullptr && is_tensor(value) ? nb::borrow(value) : nb::object{};
}

bool is_sequence(PyObject* part) { return PyList_Check(part) || PyTuple_Check(part); }

[[gnu::hot]] void collect(PyObject* part, std::size_t depth, BatchTensors& found) {
  nb::object items = nb::borrow(part);
  if (!is_sequence(part)) {
    if (is_tensor(part)) {
      nb::object shape = shape_of(part);
      if (!shape || PyTuple_GET_SIZE(shape.ptr()) == 0) return;
      found.shapes[found.count] = std::move(shape);
      found.tensors[found.count++] = std::move(items);
      return;
    }
    // As the tokenizers of transformers give.
    if (PyObject_TypeCheck(part, user_dict_type) != 0) items = tolerate(PyObject_GenericGetAttr(part, data_name));
    if (!items || !PyDict_Check(items.ptr())) return;
    if (!found.input_ids) {
      found.input_ids = tensor_in(items.ptr(), input_ids_name);
      found.attention_mask = tensor_in(items.ptr(), attention_mask_name);
    }
    items = tolerate(PyDict_Values(items.ptr()));
  }
  for (Py_ssize_t i = 0; items && depth > 0 && found.count < found.wanted; ++i) {
    if (i >= std::min(PySequence_Fast_GET_SIZE(items.ptr()), search_width)) break;
    collect(nb::borrow(PySequence_Fast_GET_ITEM(items.ptr(), i)).ptr(), depth - 1, found);
  }
}

/// Null if it has no such part.
nb::object part_of(nb::handle whole, Py_ssize_t index) {
  if (is_sequence(whole.ptr())) {
    return nb::borrow(index < PySequence_Fast_GET_SIZE(whole.ptr()) ? PySequence_Fast_GET_ITEM(whole.ptr(), index)
                                                                    : nullptr);
  }
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0;
       PyDict_Check(whole.ptr()) && PyDict_Next(whole.ptr(), &position, nullptr, &value) != 0;) {
    if (index-- == 0) return nb::borrow(value);
  }
  return {};
}

/// Zero unless it is a list or tuple whose ends are alike, as samples are, and inputs and labels seldom.
std::uint64_t like_items_in(nb::handle part) {
  const Py_ssize_t size = part && is_sequence(part.ptr()) ? PySequence_Fast_GET_SIZE(part.ptr()) : 0;
  if (size == 0) return 0;
  const nb::object first = part_of(part, 0);
  const nb::object last = part_of(part, size - 1);
  const auto dimensions = [](nb::handle item) {
    const nb::object shape = is_tensor(item.ptr()) ? shape_of(item) : nb::object{};
    return shape ? PyTuple_GET_SIZE(shape.ptr()) : 0;
  };
  return first.type().is(last.type()) && dimensions(first) == dimensions(last) ? static_cast<std::uint64_t>(size) : 0;
}

[[gnu::hot]] BatchSizes sizes_of(PyObject* batch, const BatchTensors& found, const LoaderBatches& loader) {
  BatchSizes sizes;
  for (std::size_t i = 0; i < found.count; ++i) {
    sizes.values[BatchSizes::rows + i] = dimension_of(found.shapes[i], 0);
    sizes.vectors[i] = PyTuple_GET_SIZE(found.shapes[i].ptr()) == 1;
  }
  sizes.values[BatchSizes::columns] = dimension_of(found.shapes[0], 1);
  if (!loader.is_new && !loader.samples.needs_items()) return sizes;
  nb::object part = nb::borrow(batch);
  for (std::size_t depth = 0; part && depth < search_depth; ++depth, part = part_of(part, 0)) {
    sizes.values[BatchSizes::items + depth] = like_items_in(part);
  }
  const nb::object labels = loader.is_new ? part_of(batch, 1) : nb::object{};
  if (const auto count = like_items_in(labels); count > 0 && !is_tensor(part_of(labels, 0).ptr())) sizes.labels = count;
  return sizes;
}

/// A batch without tensors, such as a library's own object, has the loader's batch size unless it shows a lower one.
[[gnu::hot]] void count_samples(PyObject* object, const BatchTensors& found, LoaderBatches& loader,
                                session::Batch& batch) {
  const BatchSizes sizes = sizes_of(object, found, loader);
  if (loader.is_new) loader.samples.learn(sizes, batch.nominal_samples);
  // One that is empty or None, as when all its samples were bad, says nothing of the others.
  if (found.count == 0 && !loader.samples.needs_items()) return;
  const auto count = loader.samples.count(sizes, batch.nominal_samples);
  if (found.count > 0) batch.samples = count;
  if (found.count > 0 || count) batch.nominal_samples = count;
}

/// A mask has a place for each token. Or it is shaped for attention's scores, and then its diagonal has.
std::optional<session::Sequences> rows_of_mask(const TensorMemory& mask, std::uint64_t tokens) {
  session::Sequences rows{.data = mask.data,
                          .item_bytes = mask.item_bytes,
                          .rows = mask.sizes.size() > 1 ? mask.sizes.front() : 1,
                          .width = mask.sizes.back(),
                          .row_stride = mask.strides.front(),
                          .stride = mask.strides.back()};
  const std::size_t last = mask.sizes.size() - 1;
  if (std::cmp_equal(rows.rows * rows.width, tokens)) {
    if (last >= 2 && mask.sizes[last - 1] == rows.width) rows.stride += mask.strides[last - 1];
    return rows;
  }
  // Several sequences for each sample, as in multiple choice.
  const bool is_even = last == 2 && mask.strides[0] == mask.sizes[1] * mask.strides[1];
  if (!is_even || std::cmp_not_equal(mask.elements, tokens)) return std::nullopt;
  rows.rows *= mask.sizes[1];
  rows.row_stride = mask.strides[1];
  return rows;
}

std::optional<session::Sequences> rows_of_integers(nb::handle tensor) {
  const auto memory = memory_of_plain(tensor);
  if (!memory || memory->is_float || memory->sizes.size() != 2) return std::nullopt;
  return session::Sequences{.data = memory->data,
                            .item_bytes = memory->item_bytes,
                            .rows = memory->sizes[0],
                            .width = memory->sizes[1],
                            .row_stride = memory->strides[0],
                            .stride = memory->strides[1]};
}

/// Tokens, a mask or labels, under any name. They must be shaped like the model's input, or they may be classes.
void find_filling(const BatchTensors& found, LoaderBatches& loader) {
  const auto shapes = std::span{found.shapes}.first(found.count);
  const auto input = std::ranges::find_if(shapes, [](nb::handle shape) { return nb::len(shape) >= 2; });
  std::optional<session::Sequences> tokens;
  for (auto shape = input; shape != shapes.end() && !loader.filling; ++shape) {
    if (elements_of(*shape, 1) != elements_of(*input, 1) || elements_of(*shape) != elements_of(*input, 2)) continue;
    loader.padded_tensor = static_cast<std::size_t>(shape - shapes.begin());
    const auto rows = rows_of_integers(found.tensors[loader.padded_tensor]);
    if (shape == input) tokens = rows;
    if (!rows) continue;
    const auto filling = filling_of(*rows);
    if (filling && (!tokens || covers_pad_tokens(*rows, *filling, *tokens))) loader.filling = filling;
  }
}

std::optional<session::TokenCounts> count_filling(const BatchTensors& found, const LoaderBatches& loader,
                                                  std::optional<std::uint64_t> tokens) {
  if (!loader.filling || loader.padded_tensor >= found.count) return std::nullopt;
  const auto rows = rows_of_integers(found.tensors[loader.padded_tensor]);
  if (!rows || (tokens && std::cmp_not_equal(rows->rows * rows->width, *tokens))) return std::nullopt;
  return count_by_filling(*rows, *loader.filling);
}

std::optional<session::TokenCounts> count_padding(const BatchTensors& found, LoaderBatches& loader,
                                                  std::optional<std::uint64_t> tokens) {
  const auto mask = tokens && found.attention_mask ? memory_of(found.attention_mask) : std::nullopt;
  const auto rows = mask && tokens ? rows_of_mask(*mask, *tokens) : std::nullopt;
  if (!mask || !rows) return count_filling(found, loader, tokens);
  if (loader.is_new && !mask->is_float) {
    const bool is_of_tokens = found.tensors[loader.padded_tensor].is(found.input_ids);
    const auto filled = is_of_tokens ? count_filling(found, loader, tokens) : std::nullopt;
    loader.marks_padding = marks_padding(*rows, filled ? std::optional{filled->all - filled->unpadded} : std::nullopt);
  }
  return loader.marks_padding ? count_by_zeros(*rows) : count_by_mask(*rows, mask->is_float);
}

void note_size(std::uint64_t size, LoaderBatches& loader, session::Batch& batch) {
  if (size > loader.record_size) batch.record_size = loader.record_size = size;
}

/// A shortcut for the commonest batch, which begins with a tensor that tells all. False for any other.
[[gnu::hot]] bool measure_by_first_tensor(PyObject* object, std::uint64_t loader, session::Batch& batch) {
  LoaderBatches& known = batches_of(loader);
  if (known.is_new || known.filling || known.samples.tensors_needed() > 1 || known.samples.needs_items()) return false;
  const bool has_parts = is_sequence(object) && PySequence_Fast_GET_SIZE(object) > 0;
  const auto shape = sizes_in_place(has_parts ? PySequence_Fast_GET_ITEM(object, 0) : object);
  if (shape.empty()) return false;
  BatchSizes sizes;
  sizes.values[BatchSizes::rows] = static_cast<std::uint64_t>(shape[0]);
  sizes.values[BatchSizes::columns] = shape.size() > 1 ? static_cast<std::uint64_t>(shape[1]) : 0;
  batch.samples = batch.nominal_samples = known.samples.count(sizes, batch.nominal_samples);
  std::uint64_t elements = 1;
  for (const std::int64_t size : shape) elements *= static_cast<std::uint64_t>(size);
  note_size(elements, known, batch);
  return true;
}

[[gnu::hot, gnu::noinline]] void measure_any_batch(PyObject* object, std::uint64_t loader, session::Batch& batch) {
  LoaderBatches known = batches_of(loader);  // A copy, since another thread may get the GIL meanwhile.
  BatchTensors found{.wanted = known.is_new ? max_tensors
                                            : std::max(known.padded_tensor + 1, known.samples.tensors_needed())};
  collect(object, search_depth, found);
  count_samples(object, found, known, batch);
  if (found.count == 0) {
    // The first batch that shows anything is the one to learn from.
    known.is_new = known.is_new && !known.samples.needs_items();
    batches_of(loader) = known;
    return;
  }
  if (known.is_new) find_filling(found, known);
  if (!known.filling) known.padded_tensor = 0;

  if (found.input_ids) batch.tokens = elements_of(shape_of(found.input_ids));
  if (const auto counts = batch.tokens || known.filling ? count_padding(found, known, batch.tokens) : std::nullopt) {
    batch.tokens = counts->all;
    batch.unpadded_tokens = counts->unpadded;
    if (counts->trimmed < counts->all) batch.trimmed_tokens = counts->trimmed;
  }
  note_size(batch.tokens.value_or(elements_of(found.shapes[0]).value_or(0)), known, batch);
  known.is_new = false;
  batches_of(loader) = known;
}

}  // namespace

[[gnu::hot]] void measure_batch(PyObject* object, std::uint64_t loader, session::Batch& batch) {
  if (tensor_type != nullptr && !measure_by_first_tensor(object, loader, batch))
    measure_any_batch(object, loader, batch);
}

[[gnu::hot]] FirstTensor first_tensor(std::span<PyObject* const> objects) {
  if (tensor_type == nullptr) return {};
  BatchTensors found;
  for (PyObject* object : objects) {
    if (found.count == 0) collect(object, search_depth, found);
  }
  if (found.input_ids) return {.tensor = found.input_ids, .shape = shape_of(found.input_ids), .is_input_ids = true};
  return {.tensor = std::move(found.tensors[0]), .shape = std::move(found.shapes[0])};
}

void bind_batch(nb::module_& module) {
  data_name = PyUnicode_InternFromString("data");
  input_ids_name = PyUnicode_InternFromString("input_ids");
  attention_mask_name = PyUnicode_InternFromString("attention_mask");
  module.def("forget_batches", [](std::uint64_t loader_id, bool stacks_samples, bool size_is_exact) {
    LoaderBatches& loader = batches_of(number_of(loader_id)) = {};
    loader.samples = SampleCounter{{.stacks_samples = stacks_samples, .size_is_exact = size_is_exact}};
  });
  module.def("configure_batches", [](nb::handle torch, nb::type_object user_dict) {
    const auto kept = [](nb::object object) { return object.release().ptr(); };
    tensor_type = reinterpret_cast<PyTypeObject*>(kept(torch.attr("Tensor")));
    parameter_class = reinterpret_cast<PyTypeObject*>(kept(torch.attr("nn").attr("Parameter")));
    index_dtypes = {kept(torch.attr("int64")), kept(torch.attr("int32"))};
    user_dict_type = reinterpret_cast<PyTypeObject*>(user_dict.release().ptr());
  });
}

}  // namespace stepwatch::python
