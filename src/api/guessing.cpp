#include "api/guessing.h"

#include <algorithm>
#include <ranges>

#include "api/backbone.h"
#include "base/error.h"
#include "base/text.h"
#include "dataset/cells.h"

namespace vit {
namespace {

/// A guess costs five times a look by the backbone, which then does as well from few.
constexpr int64_t kFewestGuesses = 200;
constexpr int64_t kGuessesPerClass = 20;
/// They are chosen from so many times as many photos, in so many rounds.
constexpr int64_t kPhotosPerGuess = 4;
constexpr int64_t kRounds = 5;
constexpr int64_t kPhotosPerThreadAtOnce = 16;

/// Adds the photos that cannot be read to `excluded`.
Points features_of_first(int64_t count, const Pile& pile, const Classifier& backbone, std::set<int64_t>& excluded,
                         const Context& context) {
  Points features(count, backbone.feature_count());
  StageProgress progress(context, "Looking at the photos", count);
  for (int64_t photo = 0; photo < count;) {
    const Range some{photo, std::min(kPhotosPerThreadAtOnce * backbone.threads(), count - photo)};
    for (const auto& [own, error] : embed_photos(backbone, pile, some)) {
      if (!error.empty()) {
        excluded.insert(photo);
        context.log.warn("skipping {}: {}", pile.photos[photo].path, error);
      }
      std::ranges::copy(own, features[photo++].begin());
    }
    progress.advance(some.count);
  }
  return comparable(features, count);
}

std::vector<Guess> guess_well_chosen(int64_t wanted, const Pile& pile, const Classifier& guesser,
                                     const LoadOptions& options, const Context& context) {
  std::set<int64_t> excluded;
  const int64_t pool = std::min(kPhotosPerGuess * wanted, std::ssize(pile.photos));
  const Points features = features_of_first(pool, pile, open_backbone(options), excluded, context);
  std::vector<Guess> guesses;
  StageProgress progress(context, "Guessing", wanted);
  for (int64_t round = 0; round < kRounds; ++round) {
    const auto chosen = next_to_guess(features, guesses, part_of(wanted, kRounds, round).count, excluded);
    for (const auto some : chosen | std::views::chunk(4 * guesser.threads())) {
      guesses.append_range(guess_photos(guesser, pile, {some.begin(), some.end()}));
      progress.advance(std::ssize(some));
    }
  }
  return guesses;
}

/// Refuses guesses that no classifier could be trained on.
void tell_of(std::span<const Guess> kept, size_t asked, const std::vector<std::string>& classes,
             const DataSettings& data, const Log& log) {
  std::vector<std::string> found;
  std::vector<std::string> missing;
  for (const std::string& name : classes) {
    const auto count = std::ranges::count_if(kept, [&](const Guess& guess) { return guess.row.label[0] == name; });
    (count > 0 ? found : missing).push_back(count > 0 ? fmt::format("{} {}", count, name) : name);
  }
  if (found.size() < 2)
    fail("{}: no photo looks like {}, which leaves nothing to tell apart; try other names", data.path,
         first_few(missing));
  if (!missing.empty())
    log.warn("no photo looks like {}, so the model will not know that; try another name", first_few(missing));
  log.info("Guessed labels for {} photos, and kept {} that are sure enough: {}", asked, kept.size(), first_few(found));
}

}  // namespace

Classifier open_guesser(const LoadOptions& like, const DataSettings& data, const std::vector<std::string>& classes) {
  const ConfigOptions config{"", {"data.encoding=" + data.encoding}};
  return Classifier({.model = data.guesser,
                     .config = config,
                     .runtime = like.runtime,
                     .on_progress = like.on_progress,
                     .on_log = like.on_log,
                     .classes = classes,
                     .int8_first = true});
}

std::vector<Guess> guess_photos(const Classifier& guesser, const Pile& pile, const std::vector<int64_t>& photos) {
  std::vector<Picture> pictures;
  for (const int64_t photo : photos) pictures.emplace_back(pile.photos[photo].path);
  const std::vector<Prediction> predictions = guesser.predict_batch(pictures);
  std::vector<Guess> guesses;
  for (const auto& [photo, prediction] : std::views::zip(photos, predictions)) {
    if (prediction.error.empty())
      guesses.push_back({photo, {{prediction.top[0].label}}, prediction.top[0].probability});
  }
  return guesses;
}

std::string guessed_list(const DataSettings& data, const LoadOptions& options, const Context& context) {
  const Pile pile = find_pile(data, /*ignores_labels=*/true, context.log);
  const Classifier guesser = open_guesser(options, data, data.guess);
  const int64_t wanted =
      std::min(std::ssize(pile.photos), std::max(kFewestGuesses, kGuessesPerClass * std::ssize(data.guess)));
  const std::vector<Guess> guesses = guess_well_chosen(wanted, pile, guesser, options, context);
  if (guesses.empty()) fail("{}: none of its images can be read", data.path);
  const std::vector<Guess> kept = confident_among(guesses);
  tell_of(kept, guesses.size(), guesser.classes(), data, context.log);
  std::string text = "path,label,confidence\n";
  for (const auto& [photo, row, confidence] : kept)
    text += fmt::format("{},{},{:.3f}\n", csv_field(pile.photos[photo].path), text_cell(row.label[0]), confidence);
  return text;
}

}  // namespace vit
