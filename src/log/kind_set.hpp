// Every event of a run passes several collectors, and is of use to few. A set of kinds turns it away in two
// instructions, where a call and a switch take thirty.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "log/event.hpp"

namespace stepwatch::log {

class KindSet {
 public:
  KindSet() = default;
  constexpr KindSet(std::initializer_list<Kind> kinds) {
    for (const Kind kind : kinds) add(kind);
  }
  /// With both ends.
  static constexpr KindSet from_to(Kind first, Kind last) { return KindSet{}.with_bits((2 * bit(last)) - bit(first)); }

  constexpr void add(Kind kind) { bits_ |= bit(kind); }
  [[nodiscard]] constexpr bool contains(Kind kind) const { return (bits_ & bit(kind)) != 0; }
  [[nodiscard]] constexpr bool overlaps(KindSet other) const { return (bits_ & other.bits_) != 0; }
  constexpr KindSet operator|(KindSet other) const { return with_bits(other.bits_); }

 private:
  static constexpr std::uint64_t bit(Kind kind) { return std::uint64_t{1} << (static_cast<unsigned>(kind) % 64); }
  [[nodiscard]] constexpr KindSet with_bits(std::uint64_t bits) const {
    KindSet more = *this;
    more.bits_ |= bits;
    return more;
  }

  std::uint64_t bits_ = 0;
};

/// Those that may begin or end a phase.
inline constexpr KindSet edge_kinds = KindSet::from_to(Kind::phase_begin, Kind::update_end);

}  // namespace stepwatch::log
