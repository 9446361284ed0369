#include "surveyor.hpp"

#include <span>

#include "../c_api.hpp"
#include "../tensor.hpp"
#include "lone_optimizers.hpp"
#include "names.hpp"

namespace stepwatch::python::tracing {
namespace {

namespace nb = nanobind;
using session::NodeKind;

/// Some 20 ms. A language model of 40 layers has fewer in one pass.
constexpr std::size_t max_surveyed_nodes = 8000;
/// A product with a smaller factor takes microseconds, whatever is in it.
constexpr std::int64_t min_sampled_elements = 65'536;

double number_in(nb::handle number) { return number && PyLong_Check(number.ptr()) ? PyLong_AsDouble(number.ptr()) : 0; }

double elements_in(nb::handle shape) {
  if (!shape || (!PyList_Check(shape.ptr()) && !PyTuple_Check(shape.ptr()))) return 0;
  double elements = 1;
  for (const nb::handle size : shape) elements *= number_in(size);
  return elements;
}

}  // namespace

void Surveyor::begin_pass(bool is_nested, bool accumulates) {
  if (!graph_->passes.empty() && !graph_->passes.back().optimizers.empty()) first_open_pass_ = graph_->passes.size();
  graph_->passes.emplace_back();
  graph_->outer_passes += is_nested ? 0 : 1;
  accumulates_ = accumulates;
  positions_.clear();
  parameters_.clear();
}

NodeKind Surveyor::kind_of(nb::handle node) {
  const auto [known, is_new] = kinds_.try_emplace(Py_TYPE(node.ptr()));
  if (is_new) known->second = session::kind_of_node(log::operation_of_node(class_name_of(node.ptr())));
  const bool is_table = known->second == NodeKind::pick && class_name_of(node.ptr()).starts_with("Embedding");
  return is_table && !attribute(node, torch_->is_sparse).is(Py_False) ? NodeKind::other : known->second;
}

void Surveyor::read_size(nb::handle node, session::SurveyedNode& surveyed) {
  const nb::object results = attribute(node, torch_->results);
  if (!results || !PyTuple_Check(results.ptr()) || PyTuple_GET_SIZE(results.ptr()) == 0) return;
  const nb::handle first = PyTuple_GET_ITEM(results.ptr(), 0);
  surveyed.elements = elements_in(attribute(first, torch_->shape));
  surveyed.bytes = surveyed.elements * number_in(attribute(attribute(first, torch_->dtype), torch_->item_size));
}

void Surveyor::read_factors(nb::handle node, session::SurveyedNode& surveyed) {
  for (const nb::object& name : torch_->saved_factors) {
    const nb::object factor = attribute(attribute(node, name), torch_->data);
    const auto memory = memory_of_plain(factor);
    if (!memory || memory->elements < min_sampled_elements) continue;
    const double zeros = share_of_bits(*memory, 0);
    if (zeros < surveyed.zero_share) continue;
    surveyed.zero_share = zeros;
    surveyed.factor_elements = static_cast<double>(memory->elements);
  }
}

void Surveyor::read_labels(nb::handle node, session::SurveyedNode& surveyed) {
  const nb::object labels = attribute(attribute(node, torch_->saved_labels), torch_->data);
  const nb::object ignored = attribute(node, torch_->ignored_label);
  if (const auto memory = memory_of_plain(labels); memory && ignored && PyLong_Check(ignored.ptr())) {
    surveyed.ignored_share = share_of_bits(*memory, PyLong_AsUnsignedLongLongMask(ignored.ptr()));
  }
}

std::optional<std::uint32_t> Surveyor::position_of(nb::handle node) {
  if (node.is_none()) return std::nullopt;
  const auto number = number_from(PyObject_CallMethodNoArgs(node.ptr(), torch_->sequence_number.ptr()));
  if (!number) return std::nullopt;
  const bool is_leaf = number == accumulator_number;
  const nb::object leaf = is_leaf ? attribute(node, torch_->variable) : nb::object{};
  const void* const identity = is_leaf ? static_cast<const void*>(leaf.ptr()) : Py_TYPE(node.ptr());
  auto& nodes = graph_->passes.back().nodes;
  const auto [known, is_new] = positions_.try_emplace({*number, identity}, nodes.size());
  if (!is_new) return known->second;

  session::SurveyedNode& surveyed = nodes.emplace_back();
  surveyed.kind = is_leaf ? NodeKind::parameter : kind_of(node);
  surveyed.number = is_leaf ? 0 : *number;
  read_size(node, surveyed);
  if (leaf && Py_TYPE(leaf.ptr()) == reinterpret_cast<PyTypeObject*>(torch_->parameter_type.ptr())) {
    parameters_[leaf.ptr()] = known->second;
  }
  return known->second;
}

void Surveyor::add(nb::handle node, const session::Place& origin, std::uint32_t backward_operation) {
  const auto position = ++graph_->all_nodes <= max_surveyed_nodes ? position_of(node) : std::nullopt;
  const nb::object edges = position ? attribute(node, torch_->next_functions) : nb::object{};
  if (!position || !edges || !PyTuple_Check(edges.ptr())) return;
  std::vector<session::SurveyedNode::Input> inputs;
  for (const nb::handle edge : nb::borrow<nb::tuple>(edges)) {
    const auto result = static_cast<std::uint32_t>(number_in(PyTuple_GET_ITEM(edge.ptr(), 1)));
    if (const auto input = position_of(PyTuple_GET_ITEM(edge.ptr(), 0)))
      inputs.push_back({.node = *input, .result = result});
  }
  session::SurveyedNode& surveyed = graph_->passes.back().nodes[*position];
  surveyed.call = origin.call;
  surveyed.operation = origin.operation;
  surveyed.backward_operation = backward_operation;
  surveyed.module = origin.module;
  surveyed.run = reinterpret_cast<std::uintptr_t>(&origin);
  surveyed.may_have_bias = PyTuple_GET_SIZE(edges.ptr()) > 2;
  if (surveyed.kind == NodeKind::matrix_product && !graph_->is_on_gpu) read_factors(node, surveyed);
  if (surveyed.kind == NodeKind::loss && !graph_->is_on_gpu) read_labels(node, surveyed);
  surveyed.inputs = std::move(inputs);
}

/// An optimizer may hold copies or shards of the parameters. So one counts as untrained only if the optimizers have
/// too little else for that.
void Surveyor::end_pass() {
  if (parameters_.empty() || !accumulates_) return;
  const nb::object trained = tolerate(PyObject_CallNoArgs(torch_->trained_parameters.ptr()));
  if (!trained || !PyDict_Check(trained.ptr())) return;
  auto& nodes = graph_->passes.back().nodes;
  double all = 0;
  double unseen = 0;
  for (const auto [address, facts] : nb::borrow<nb::dict>(trained)) {
    const double elements = number_in(PyTuple_GET_ITEM(facts.ptr(), 0));
    const auto optimizer = reinterpret_cast<std::uintptr_t>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(facts.ptr(), 1)));
    const auto seen = parameters_.extract(static_cast<PyObject*>(PyLong_AsVoidPtr(address.ptr())));
    all += elements;
    unseen += seen ? 0 : elements;
    if (seen && lone_optimizers.contains(optimizer)) nodes[seen.mapped()].lone_optimizer = optimizer;
  }
  graph_->trained_elements = all;
  double untrained = 0;
  for (const auto& [address, position] : parameters_) untrained += nodes[position].elements;
  if (unseen >= all || 2 * unseen >= untrained) return;
  for (const auto& [address, position] : parameters_) nodes[position].is_untrained = true;
}

void Surveyor::note_update(std::uintptr_t optimizer) {
  for (session::SurveyedPass& pass : std::span{graph_->passes}.subspan(first_open_pass_))
    pass.optimizers.push_back(optimizer);
}

}  // namespace stepwatch::python::tracing
