// Between onnxruntime's statuses and C++ exceptions, which may never cross the C ABI.
#pragma once

#include <cstdio>
#include <memory>
#include <stdexcept>

#include "ort/api.h"

namespace caffe2onnx::ort {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline bool Succeeded(const Api& api, OrtStatus* status) { return !Owned<OrtStatus>(status, api.ReleaseStatus); }

inline void Check(const Api& api, OrtStatus* status) {
  if (const Owned<OrtStatus> owned{status, api.ReleaseStatus}) throw std::runtime_error(api.GetErrorMessage(status));
}

template <class Work>
OrtStatus* StatusOf(const Api& api, const char* name, Work work) noexcept {
  const auto fail = [&](int code, const char* reason) {
    char message[1024];  // On the stack, since the heap may be what failed.
    std::snprintf(message, sizeof message, "caffe2onnx %s: %s", name, reason);
    return api.CreateStatus(code, message);
  };
  try {
    work();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return fail(kErrorInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kErrorFail, "out of memory");
  } catch (const std::exception& error) {
    return fail(kErrorFail, error.what());
  }
}

}  // namespace caffe2onnx::ort
