#include "base/module.h"

#include <dlfcn.h>

#include "base/error.h"

namespace vit {
namespace {

fs::path own_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_entry), &self);
  return fs::absolute(self.dli_fname).parent_path();
}

// Found as the library loads, because its name may be relative to a working folder that the program then leaves.
const fs::path kOwnFolder = own_folder();  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace

const fs::path& library_folder() { return kOwnFolder; }

void* module_entry(const std::string& name) {
  void* module = dlopen((kOwnFolder / fmt::format("libvit_{}.so", name)).c_str(), RTLD_LAZY | RTLD_GLOBAL);
  void* entry = module != nullptr ? dlsym(module, ("vit_open_" + name).c_str()) : nullptr;
  if (entry == nullptr) throw Error(dlerror());
  return entry;
}

}  // namespace vit
