#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace stepwatch::python {

inline void* release_gil() { return PyEval_SaveThread(); }

inline void acquire_gil(void* thread) {
  try {
    PyEval_RestoreThread(static_cast<PyThreadState*>(thread));
  } catch (...) {
    // Python is exiting, and ends this daemon thread by unwinding it. Through our callers that would abort the process.
    for (;;) ::pause();
  }
}

/// nanobind's `gil_scoped_release` aborts the process if Python exits meanwhile.
class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil() { acquire_gil(thread_); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  void* thread_ = release_gil();
};

}  // namespace stepwatch::python
