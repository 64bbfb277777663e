// Drives the loader from many threads, for ThreadSanitizer: loader DATA...

#include <fmt/format.h>

#include "base/parallel.h"
#include "dataset/image_cache.h"
#include "dataset/reading.h"
#include "image/augment.h"
#include "store/known_files.h"

int main(int argc, char** argv) try {
  using namespace vit;
  const ThreadLimit limit(6);
  const AugmentSettings everything{
      .crop_scale = 0.5, .crop_padding = 2, .flip = 0.5, .color_jitter = 0.3, .trivial = true, .erase = 0.5};
  const Preprocessor preprocessor = Preprocessor({.image_size = 32}, {}).for_augmentation(everything);
  for (const char* path : std::span(argv + 1, argc - 1)) {
    std::vector<Sample> samples;
    for (const Source& file : Sources().list(path).value_or(std::vector<Source>())) samples.push_back({.source = file});
    ImageCache cache(std::ssize(samples) * 2000);  // Room for some, so that the others are decoded again.
    KnownFiles files(std::nullopt, preprocessor);
    const Context context;
    StageProgress progress(context, "Reading", std::ssize(samples));
    const auto unreadable = read_samples(
        samples, [&](Sample& sample) { cache.admit(sample, files.inspect(sample), preprocessor); }, progress);
    parallel_for(2 * std::ssize(samples), [&](int64_t i) {
      augment(cache.get(samples[i / 2], preprocessor), 32, Interpolation::bilinear, everything, Random(i));
    });
    fmt::println("{}: {} read, {} refused, {} sets of copies", path, samples.size(), unreadable.size(),
                 sets_of_copies(samples).size());
  }
  return 0;
} catch (const std::exception& error) {
  return std::fputs(error.what(), stderr) >= 0 ? 1 : 2;
}
