#include "model_input.hpp"

#include <utility>

#include "activity.hpp"
#include "batch.hpp"
#include "log/model_input.hpp"
#include "record/record.hpp"
#include "tensor.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using log::ModelInput;

/// Python's lock guards it.
struct Inputs {
  std::uint64_t forwards = 0;
  bool batch_is_counted = false;
  bool have_had_indices = false;
  bool may_be_time_first = false;
  PyObject* latest = nullptr;  ///< A weak reference, since a freed tensor's address is soon used again.
};
constinit Inputs inputs;

[[gnu::hot]] FirstTensor input_of(const Call& call) {
  PyObject* const ids = call.keyword("input_ids");
  if (ids == nullptr || !is_tensor(ids)) return first_tensor(call.values());
  return {.tensor = nb::borrow(ids), .shape = shape_of(ids), .is_input_ids = true};
}

bool is_latest(nb::handle tensor) {
  const nb::object reference = tolerate(PyWeakref_NewRef(tensor.ptr(), nullptr));  // A tensor has only one such.
  return nb::steal(std::exchange(inputs.latest, reference.inc_ref().ptr())).is(reference);
}

/// Says whether a matrix of integers is text. False if the model takes its rows for no samples, as those of edges.
bool match_with_result(ModelInput& input, PyObject* result) {
  const nb::object shape = first_tensor({&result, 1}).shape;
  const std::uint64_t rows = dimension_of(shape, 0);
  input.is_text = input.width > 1 && (rows == input.tokens() || rows * dimension_of(shape, 1) == input.tokens());
  return input.is_text || rows <= 1 || rows == input.rows || input.may_be_time_first;
}

[[gnu::noinline]] void record_size_of_input(const Call& call) {
  const FirstTensor input = input_of(call);
  const auto size = elements_of(input.shape);
  if (!size) return;
  record::emit(log::Kind::input_size, *size);
  if (!inputs.have_had_indices && nb::len(input.shape) == 2) inputs.have_had_indices = has_indices(input.tensor);
}

[[gnu::hot, gnu::noinline]] void record_input(const Call& call, PyObject* result, bool has_grad) {
  const auto [tensor, shape, is_input_ids] = input_of(call);
  const Py_ssize_t dimensions = shape ? PyTuple_GET_SIZE(shape.ptr()) : 0;
  const bool is_of_indices = (dimensions == 1 || dimensions == 2) && has_indices(tensor);
  // A vector may be one sample, or packed tokens. While sampling, it is each row's latest token.
  if (has_grad ? dimensions < 2 : !is_of_indices) return;
  if (!is_of_indices && is_computed(tensor)) return;  // Such as the logits that a loss is given.
  const std::uint64_t rows = dimension_of(shape, 0);
  const std::uint64_t columns = dimensions == 1 ? 1 : dimension_of(shape, 1);
  const std::uint64_t width = is_of_indices ? columns : 0;
  if (rows == 0 || std::max(rows, width) > ModelInput::max_size) return;

  ModelInput input{.rows = static_cast<std::uint32_t>(rows),
                   .width = static_cast<std::uint32_t>(width),
                   .is_repeated = is_latest(tensor),
                   .may_be_time_first = inputs.may_be_time_first,
                   .is_text = has_grad && width > 0 && is_input_ids};
  if (has_grad && width > 0 && !is_input_ids && !match_with_result(input, result)) return;
  record::emit(log::Kind::model_input, input.value());
}

}  // namespace

/// A curriculum takes many steps, so a few looks show it. The gap is prime, for steps with several forwards.
[[gnu::hot]] void look_at_input(const Call& call) {
  constexpr std::uint64_t gap = 7;
  ++inputs.forwards;
  if (inputs.forwards > gap && inputs.forwards % gap != 0) return;
  record_size_of_input(call);
}

[[gnu::hot]] void note_input(const Call& call, PyObject* result) {
  const bool has_grad = (latest_forward & log::forward_has_grad) != 0;
  // A forward without gradients has used up a batch for evaluation.
  const bool is_counted = has_grad ? inputs.batch_is_counted : std::exchange(inputs.batch_is_counted, false);
  if (is_counted && !inputs.have_had_indices) return;
  record_input(call, result, has_grad);
}

[[gnu::hot]] void set_batch_is_counted(bool is_counted) { inputs.batch_is_counted = is_counted; }

void forget_inputs() { inputs.forwards = 0; }

void bind_model_input(nb::module_& module) {
  module.def("set_time_first", [](bool may_be) { inputs.may_be_time_first = may_be; });
  module.def("note_generated", [](std::uint32_t rows, std::uint32_t prompt_width, std::uint32_t new_width) {
    const log::Generated generated{.rows = rows, .prompt_width = prompt_width, .new_width = new_width};
    record::emit(log::Kind::generated, generated.value());
  });
}

}  // namespace stepwatch::python
