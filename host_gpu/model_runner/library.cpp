#include "model_runner/library.hpp"

#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <filesystem>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLibrary = "libonnxruntime.so.1";
constexpr const char* kRemedy =
    "run margay-fetch-onnxruntime, which in a checkout is tools/fetch-onnxruntime";

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// A bare name, if it is left to the system's search.
fs::path find_library() {
  std::error_code ignored;
  if (const fs::path named = setting("MARGAY_ONNXRUNTIME"); !named.empty())
    return fs::absolute(fs::is_directory(named, ignored) ? named / kLibrary : named);
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  fs::path data = setting("XDG_DATA_HOME");
  if (!data.is_absolute()) data = fs::path{setting("HOME")} / ".local/share";
  for (const fs::path& top : {prefix / "lib", data}) {
    if (fs::path path = top / "margay/onnxruntime" / kLibrary; top.is_absolute() && fs::exists(path, ignored))
      return path;
  }
  return kLibrary;
}

}  // namespace

std::string load_library() {
  // The makers' builds would otherwise upload reports of use, from the moment that they are loaded.
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  const fs::path path = find_library();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && path == kLibrary)
    throw UsageError{"a model needs ONNX Runtime, which is not installed; {}", kRemedy};
  if (library == nullptr) {
    throw UsageError{
        "cannot load ONNX Runtime: {}; {}", in_quotes(dlerror()),
        setting("MARGAY_ONNXRUNTIME").empty() ? kRemedy : "mend MARGAY_ONNXRUNTIME, or unset it"};
  }
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  if (entry == nullptr) throw UsageError{"{} is not ONNX Runtime; {}", in_quotes(path.native()), kRemedy};
  const OrtApi* api = entry()->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    throw UsageError{"{} is ONNX Runtime {}, and margay needs 1.{} or later; {}", in_quotes(path.native()),
                     entry()->GetVersionString(), ORT_API_VERSION, kRemedy};
  }
  Ort::InitApi(api);
  return entry()->GetVersionString();
}

}  // namespace margay::runtime
