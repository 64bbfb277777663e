#include "vit/cache.h"

#include "api/description.h"
#include "api/guard.h"
#include "base/parallel.h"
#include "store/cache_folder.h"

namespace vit {

Description describe_cache() {
  return guarded([] {
    constexpr int64_t kMegabyte = 1 << 20;
    const CacheFolder cache = CacheFolder::from_environment();
    return description_of({{"folder", cache.path().string()},
                           {"size_mb", ceil_div(cache.size(), kMegabyte)},
                           {"limit_mb", cache.limit() / kMegabyte}});
  });
}

void clear_cache() {
  guarded([] { CacheFolder::from_environment().clear(); });
}

}  // namespace vit
