#include "label/guesses.h"

#include <algorithm>
#include <map>

namespace vit {
namespace {

constexpr double kConfident = 0.8;
/// So guesses fade out long before their mistakes could hold the model back.
constexpr int64_t kGuessesPerAnswer = 2;

}  // namespace

std::vector<int64_t> next_to_guess(const Points& features, std::span<const Guess> guesses, int64_t count,
                                   const std::set<int64_t>& excluded) {
  LabelledPhotos guessed;
  for (const Guess& guess : guesses) guessed.emplace_back(guess.photo, &guess.row);
  return Adviser(features, guessed, {}).next(count, excluded);
}

/// A class with a vague name is seldom guessed with confidence, so each keeps at least its surer half.
std::vector<Guess> confident_among(std::vector<Guess> guesses) {
  std::ranges::stable_sort(guesses, std::greater(), &Guess::confidence);
  std::map<Tags, int64_t> half_left;
  for (const Guess& guess : guesses) ++half_left[guess.row.label];
  std::vector<Guess> kept;
  for (Guess& guess : guesses) {
    int64_t& left = half_left[guess.row.label];
    if (left > 0 || guess.confidence >= kConfident) kept.push_back(std::move(guess));
    left -= 2;
  }
  return kept;
}

LabelledPhotos standing_guesses(std::span<const Guess> confident, const LabelledPhotos& answered) {
  std::map<Tags, int64_t> room;
  std::set<int64_t> has_answer;
  for (const Guess& guess : confident) ++room[guess.row.label];
  for (const auto& [photo, row] : answered) {
    room[row->label] -= kGuessesPerAnswer;
    has_answer.insert(photo);
  }
  LabelledPhotos standing;
  for (const Guess& guess : confident) {
    if (!has_answer.contains(guess.photo) && room[guess.row.label]-- > 0)
      standing.emplace_back(guess.photo, &guess.row);
  }
  return standing;
}

}  // namespace vit
