#include "dataset/image_cache.h"

#include "base/error.h"
#include "base/random.h"

namespace vit {

Image load_sample(Sample& sample, const Preprocessor& preprocessor) {
  const std::string bytes = sample.source.read();
  sample.hash = hash_bytes(bytes);
  return preprocessor.from_encoded(bytes);
}

void ImageCache::admit(const Sample& sample, const Image& picture, const Preprocessor& preprocessor) {
  if (!full_) keep(sample.hash, preprocessor, preprocessor.from_rgb(picture));
}

Image ImageCache::get(const Sample& sample, const Preprocessor& preprocessor) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = shelf(preprocessor).find(sample.hash); found != shelf(preprocessor).end())
      return found->second;
  }
  return with_error_prefix(sample.source.path, [&] {
    Sample again{sample.source};
    Image image = load_sample(again, preprocessor);
    if (again.hash != sample.hash) fail("the file changed during the run");
    keep(sample.hash, preprocessor, image);
    return image;
  });
}

void ImageCache::keep(uint64_t hash, const Preprocessor& preprocessor, const Image& image) {
  constexpr int64_t kBookkeeping = 160;
  const std::scoped_lock lock(mutex_);
  full_ = image.size() + kBookkeeping > room_;
  if (full_) return;
  // A copy holds the pixels alone, without whatever object produced them.
  if (shelf(preprocessor).try_emplace(hash, image.clone()).second) room_ -= image.size() + kBookkeeping;
}

}  // namespace vit
