#include "graph.hpp"

#include <algorithm>

namespace stepwatch::python::tracing {
namespace {

namespace nb = nanobind;

/// A graph that is never detached holds all earlier steps.
constexpr std::size_t max_unknown_nodes = 2000;

struct Unvisited {
  nb::object node;
  bool is_below_unknown = false;
};

void add_inputs(const Torch& torch, nb::handle node, bool is_unknown, std::vector<Unvisited>& nodes) {
  const nb::object edges = attribute(node, torch.next_functions);
  if (!edges || !PyTuple_Check(edges.ptr())) return;
  for (const nb::handle edge : nb::borrow<nb::tuple>(edges)) {
    nodes.push_back({.node = nb::borrow(PyTuple_GET_ITEM(edge.ptr(), 0)), .is_below_unknown = is_unknown});
  }
}

}  // namespace

bool NodeOrigins::leave(const session::Place& place, std::uint64_t next_number) {
  if (!ranges_.empty() && next_number <= ranges_.back().end) return false;
  ranges_.push_back({.end = next_number, .place = place});
  return true;
}

const session::Place* NodeOrigins::origin_of(std::uint64_t number) const {
  const auto range = std::ranges::upper_bound(ranges_, number, {}, &Range::end);
  return range == ranges_.begin() || range == ranges_.end() || range->place.call == 0 ? nullptr : &range->place;
}

Graph::Graph(const Torch& torch, nb::handle hook) : torch_(&torch) { hooks_[nb::int_{0}] = hook; }

std::optional<Graph::Key> Graph::key_of(nb::handle node) const {
  if (!node || node.is_none()) return std::nullopt;
  const auto number = number_from(PyObject_CallMethodNoArgs(node.ptr(), torch_->sequence_number.ptr()));
  return number ? std::optional{Key{*number, Py_TYPE(node.ptr())}} : std::nullopt;
}

std::optional<Graph::Key> Graph::running_node() const {
  return key_of(tolerate(PyObject_CallNoArgs(torch_->current_node.ptr())));
}

void Graph::add(nb::handle roots, const FindOrigin& find_origin, const PlaceNode& place_node) {
  if (!roots || !PyTuple_Check(roots.ptr())) return;
  if (PyObject_SetAttr(torch_->carrier.ptr(), torch_->hooks.ptr(), hooks_.ptr()) != 0) {
    forget_error();
    return;
  }
  // A hook may begin a pass through its own node, while the engine is going through that node's list of hooks.
  if (const auto running = running_node()) places_.try_emplace(*running);

  std::vector<Unvisited> nodes;
  for (const nb::handle root : nb::borrow<nb::tuple>(roots)) {
    nodes.push_back({.node = attribute(root, torch_->grad_fn)});
  }
  while (!nodes.empty()) {
    const auto [node, is_below_unknown] = std::move(nodes.back());
    nodes.pop_back();
    const auto key = key_of(node);
    if (!key || key->first == accumulator_number) continue;
    const auto [known, is_new] = places_.try_emplace(*key);
    if (!is_new) continue;
    const session::Place* const origin = find_origin(key->first);
    // Unknown nodes may outlive the step, so of a stretch of them only the first gets a hook.
    if (origin != nullptr || !is_below_unknown) {
      known->second = place_node(node.ptr(), origin);
      if (!known->second) return;
      tolerate(PyObject_CallMethodOneArg(node.ptr(), torch_->take_hooks.ptr(), torch_->carrier.ptr()));
    }
    if (origin != nullptr || ++unknown_nodes_ < max_unknown_nodes) add_inputs(*torch_, node, origin == nullptr, nodes);
  }
}

const session::Place* Graph::place_of_running_node() const {
  const auto key = running_node();
  const auto found = key ? places_.find(*key) : places_.end();
  if (found == places_.end()) return nullptr;
  const std::optional<session::Place>& place = found->second;
  return place ? &*place : nullptr;
}

}  // namespace stepwatch::python::tracing
