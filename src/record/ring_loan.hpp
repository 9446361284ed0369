// Lets a thread record on behalf of another, which is waiting for it.
#pragma once

#include <functional>
#include <memory>

namespace stepwatch::record {

class Recorder;
struct Ring;

/// A ring has one writer at a time. The loan doesn't see to that: its users do, as with Python's lock.
class RingLoan {
 public:
  /// Of the calling thread's ring, which must end the loan before it ends itself. Empty if it has none.
  static RingLoan of_this_thread() noexcept;

  explicit operator bool() const noexcept { return ring_ != nullptr; }
  /// What the calling thread records within `work` goes into the lent ring.
  void record(const std::function<void()>& work) const noexcept;

 private:
  std::shared_ptr<Recorder> recorder_;
  Ring* ring_ = nullptr;
  std::shared_ptr<Recorder> second_;
  Ring* second_ring_ = nullptr;
};

}  // namespace stepwatch::record
