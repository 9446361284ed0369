#include "import/parser.hpp"

#include <algorithm>
#include <cmath>
#include <istream>
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "import/names.hpp"
#include "log/collective.hpp"
#include "log/properties.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::importer {
namespace {

// As in a recording.
constexpr std::size_t longest_name = 200;
constexpr std::size_t max_scope_names = 10'000;

/// The year 2096 in microseconds. Sums of two such times fit in nanoseconds.
constexpr double latest_us = 4e15;

/// Feeds the JSON library, whose lexer keeps all that it has read since the last string or number.
class BlockBuffer : public std::streambuf {
 public:
  BlockBuffer(const TextSource& source, std::size_t value_bytes) : source_(&source), value_bytes_(value_bytes) {}

  void end_value() { value_begin_ = position(); }
  [[nodiscard]] std::size_t position() const { return earlier_bytes_ + static_cast<std::size_t>(gptr() - eback()); }
  [[nodiscard]] bool is_at_end() const { return is_at_end_; }

 protected:
  int_type underflow() override {
    if (position() - value_begin_ > value_bytes_) {
      throw Error("it has a single value of over " + std::to_string(value_bytes_) + " bytes, at byte " +
                  std::to_string(value_begin_) + ", which no torch.profiler trace has");
    }
    earlier_bytes_ = position();
    const std::string_view block = (*source_)();
    char* begin = const_cast<char*>(block.data());  // It is only read.
    setg(begin, begin, begin + block.size());
    is_at_end_ = block.empty();
    return is_at_end_ ? traits_type::eof() : traits_type::to_int_type(*begin);
  }

 private:
  const TextSource* source_;
  std::size_t value_bytes_;
  std::size_t earlier_bytes_ = 0;
  std::size_t value_begin_ = 0;
  bool is_at_end_ = false;
};

/// A string or a number. Versions disagree on which of them an id is.
struct Scalar {
  std::string_view text;
  std::optional<double> number;

  [[nodiscard]] std::string_view name() const { return text.substr(0, longest_name); }
  [[nodiscard]] std::optional<std::int64_t> integer() const {
    if (!number) return parse_integer(text);
    return std::abs(*number) < 9e18 ? std::optional{static_cast<std::int64_t>(*number)} : std::nullopt;
  }
  void copy_id(std::string& id) const { number ? id.assign(std::to_string(integer().value_or(0))) : id.assign(name()); }
};

struct RawEvent {
  bool is_span = false;
  std::string category;
  std::string name;
  std::string process;
  std::string thread;
  std::optional<double> begin_us;
  std::optional<double> length_us;
  std::int64_t sequence = no_number;
  std::int64_t correlation = no_number;
  std::optional<std::int64_t> device;
};

/// In two parts, since a double can't hold the nanoseconds since 1970.
std::int64_t nanoseconds(double us) {
  const double whole = std::floor(us);
  return (1000 * static_cast<std::int64_t>(whole)) + std::llround(1000 * (us - whole));
}

/// Kernels have thousands of long names, and only those of copies tell anything.
bool needs_name(Role role, std::string_view name) {
  return role == Role::operation || role == Role::phase || role == Role::launch ||
         (role == Role::kernel && is_copy(name));
}

/// The JSON library's SAX interface.
class TraceReader {
 public:
  TraceReader(BlockBuffer& input, const Limits& limits) : input_(&input), limits_(limits) {}

  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return true; }
  bool number_integer(std::int64_t value) { return take({.text = {}, .number = static_cast<double>(value)}); }
  bool number_unsigned(std::uint64_t value) { return take({.text = {}, .number = static_cast<double>(value)}); }
  bool number_float(double value, const std::string& /*text*/) { return take({.text = {}, .number = value}); }
  bool string(const std::string& text) { return take({.text = text, .number = {}}); }
  bool key(const std::string& text) {
    input_->end_value();
    key_ = text;
    return true;
  }
  bool start_object(std::size_t /*size*/) { return enter(object_place()); }
  bool start_array(std::size_t /*size*/) { return enter(array_place()); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  [[noreturn]] bool parse_error(std::size_t byte, const std::string& text, const std::exception& /*error*/) const {
    if (input_->position() == 0) throw Error("it is empty; export the trace again");
    if (places_.size() == 1 && !has_events_) {
      throw Error("it is not JSON; give what torch.profiler's export_chrome_trace() wrote");
    }
    if (input_->is_at_end() && places_.size() > 1) {
      throw Error("it is cut short after " + std::to_string(input_->position()) +
                  " bytes of JSON; copy or export it again");
    }
    constexpr std::size_t shown = 30;
    throw Error("its JSON is damaged at byte " + std::to_string(byte) + ", in " +
                in_quotes(text.substr(text.size() - std::min(text.size(), shown))) + "; export it again");
  }

  Trace finish() && {
    if (!has_events_) throw Error("it has no traceEvents, so it is not a torch.profiler trace");
    std::ranges::sort(trace_.spans, {}, [](const Span& span) {
      return std::tuple{span.time.begin_ns, -span.time.end_ns, span.role, span.number};
    });
    return std::move(trace_);
  }

 private:
  enum class Place : std::uint8_t {
    outside,
    top,
    events,
    event,
    arguments,
    distributed,
    groups,
    group,
    group_ranks,
    devices,
    device,
    elsewhere
  };

  [[nodiscard]] Place object_place() const {
    switch (places_.back()) {
      case Place::outside: return Place::top;
      case Place::top: return key_ == "distributedInfo" ? Place::distributed : Place::elsewhere;
      case Place::events: return Place::event;
      case Place::event: return key_ == "args" ? Place::arguments : Place::elsewhere;
      case Place::groups: return Place::group;
      case Place::devices: return Place::device;
      default: return Place::elsewhere;
    }
  }

  [[nodiscard]] Place array_place() const {
    const bool is_top = places_.back() == Place::top;
    if (places_.back() == Place::outside || (is_top && key_ == "traceEvents")) return Place::events;
    if (places_.back() == Place::distributed && key_ == "pg_config") return Place::groups;
    if (places_.back() == Place::group && key_ == "ranks") return Place::group_ranks;
    return is_top && key_ == "deviceProperties" ? Place::devices : Place::elsewhere;
  }

  bool enter(Place place) {
    if (places_.size() > limits_.depth) {
      throw Error("its JSON is nested over " + std::to_string(limits_.depth) +
                  " deep, which no torch.profiler trace is");
    }
    has_events_ = has_events_ || place == Place::events;
    places_.push_back(place);
    return true;
  }

  bool leave() {
    if (places_.back() == Place::event) keep(std::exchange(event_, {}));
    if (places_.back() == Place::device && trace_.devices.size() < limits_.threads) {
      trace_.devices[device_id_] = std::exchange(device_, {});
    }
    if (places_.back() == Place::group) {
      Group group = std::exchange(group_, {});
      if (trace_.groups.size() < log::Collective::max_group) trace_.groups.push_back(std::move(group));
    }
    places_.pop_back();
    return true;
  }

  bool take(const Scalar& value) {
    input_->end_value();
    const std::string_view key = key_;
    switch (places_.back()) {
      case Place::event: take_field(key, value); break;
      case Place::arguments: take_argument(key, value); break;
      case Place::top:
        if (key == "host_name") trace_.host = value.name();
        if (key == "baseTimeNanoseconds") trace_.base_unix_ns = value.integer().value_or(0);
        break;
      case Place::distributed:
        if (key == "rank") trace_.rank = value.integer();
        if (key == "world_size") trace_.world_size = value.integer();
        break;
      case Place::group:
        if (key == "pg_desc") group_.description = value.name();
        if (key == "backend_config") group_.backend = value.name();
        break;
      case Place::group_ranks:
        if (++group_ranks_ <= limits_.spans)
          group_.ranks.push_back(std::clamp<std::int64_t>(value.integer().value_or(0), 0, log::max_ranks - 1));
        break;
      case Place::device:
        if (key == "id") device_id_ = value.integer().value_or(0);
        if (key == "name") device_.name = value.name();
        if (key == "totalGlobalMem") device_.memory_bytes = value.integer().value_or(0);
        break;
      default: break;
    }
    return true;
  }

  void take_argument(std::string_view key, const Scalar& value) {
    if (key == "Sequence number") event_.sequence = value.integer().value_or(no_number);
    if (key == "correlation") event_.correlation = value.integer().value_or(no_number);
    if (key == "device") event_.device = value.integer();
  }

  void take_field(std::string_view key, const Scalar& value) {
    if (key == "ph") event_.is_span = value.text == "X";
    if (key == "cat") event_.category = value.name();
    if (key == "name") event_.name = value.name();
    if (key == "pid") value.copy_id(event_.process);
    if (key == "tid") value.copy_id(event_.thread);
    if (key == "ts") event_.begin_us = value.number;
    if (key == "dur") event_.length_us = value.number;
  }

  void keep(const RawEvent& event) {
    if (!event.is_span) return;
    const auto meaning = meaning_of(event.category, event.name, event.sequence >= 0);
    if (!meaning) return;
    const auto time = time_of(event);
    if (!time && meaning->role == Role::step) {
      throw Error("its span " + in_quotes(event.name) + " has no usable ts and dur; export it again");
    }
    if (!time) return;  // The profiler gives such times to spans that were open when it stopped.
    if (meaning->role == Role::python_call) {
      keep_python_call(event, *time);
      return;
    }
    if (trace_.spans.size() >= limits_.spans) {
      throw Error("it has over " + std::to_string(limits_.spans) + " spans; profile fewer steps in each cycle");
    }
    const bool is_on_device = meaning->role == Role::kernel || meaning->role == Role::collective;
    const std::int64_t device = event.device.value_or(parse_integer(event.process).value_or(0));
    trace_.spans.push_back(
        {.time = *time,
         .number = number_of(event, *meaning),
         .track = is_on_device ? static_cast<std::uint32_t>(device) : thread_of(event),
         .role = meaning->role,
         .name = needs_name(meaning->role, event.name) ? name_number(event.name) : std::uint16_t{0}});
  }

  /// The steps and phases can do without them.
  void keep_python_call(const RawEvent& event, Interval time) {
    if (++python_calls_ > limits_.spans) {
      trace_.python_calls = std::vector<Span>{};
      return;
    }
    trace_.python_calls.push_back(
        {.time = time, .track = thread_of(event), .role = Role::python_call, .name = name_number(event.name)});
  }

  std::uint16_t name_number(const std::string& name) {
    if (names_.size() == std::numeric_limits<std::uint16_t>::max() && !names_.contains(name)) return 0;
    const auto [entry, is_new] = names_.try_emplace(name, trace_.names.size());
    if (is_new) trace_.names.push_back(name);
    return entry->second;
  }

  static std::optional<Interval> time_of(const RawEvent& event) {
    const double begin_us = event.begin_us.value_or(-1);
    const double length_us = event.length_us.value_or(-1);
    if (begin_us < 0 || length_us < 0 || begin_us + length_us > latest_us) return std::nullopt;
    return Interval{.begin_ns = nanoseconds(begin_us), .end_ns = nanoseconds(begin_us) + nanoseconds(length_us)};
  }

  std::int64_t number_of(const RawEvent& event, const Meaning& meaning) {
    switch (meaning.role) {
      case Role::step:
      case Role::phase: return meaning.number;
      case Role::scope: return scope_number(event.name);
      case Role::launch:
      case Role::kernel:
      case Role::collective: return event.correlation;
      default: return event.sequence;
    }
  }

  std::int64_t scope_number(const std::string& name) {
    const bool has_room = scopes_.size() < max_scope_names || scopes_.contains(name);
    const auto [entry, is_new] = scopes_.try_emplace(has_room ? name : "(other names)", std::ssize(scopes_));
    if (is_new) trace_.scope_names.push_back(entry->first);
    return entry->second;
  }

  std::uint32_t thread_of(const RawEvent& event) {
    if (threads_.size() > limits_.threads) {
      throw Error("it has over " + std::to_string(limits_.threads) + " threads, which no torch.profiler trace has");
    }
    const auto next = static_cast<std::uint32_t>(threads_.size());
    return threads_.try_emplace(event.process + '/' + event.thread, next).first->second;
  }

  BlockBuffer* input_;
  Limits limits_;
  Trace trace_;
  bool has_events_ = false;
  std::unordered_map<std::string, std::uint32_t> threads_;
  std::unordered_map<std::string, std::int64_t> scopes_;
  std::unordered_map<std::string, std::uint16_t> names_;
  std::size_t python_calls_ = 0;

  std::vector<Place> places_{Place::outside};
  std::string key_;
  RawEvent event_;
  Group group_;
  std::size_t group_ranks_ = 0;
  Device device_;
  std::int64_t device_id_ = 0;
};

}  // namespace

Trace parse_trace(const TextSource& source, const Limits& limits) {
  BlockBuffer buffer{source, limits.value_bytes};
  std::istream stream{&buffer};
  TraceReader reader{buffer, limits};
  nlohmann::json::sax_parse(stream, &reader);
  return std::move(reader).finish();
}

Trace parse_trace(std::string_view json, const Limits& limits) {
  constexpr std::size_t block_size = 4096;  // The limit on a value is checked between blocks.
  const auto next_block = [&json] {
    const std::string_view block = json.substr(0, block_size);
    json.remove_prefix(block.size());
    return block;
  };
  return parse_trace(next_block, limits);
}

}  // namespace stepwatch::importer
