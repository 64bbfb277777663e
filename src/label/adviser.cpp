#include "label/adviser.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "label/herding.h"

namespace vit {
namespace {

/// Questions come from this many unlabelled photos, since each is compared with every other.
constexpr int64_t kPool = 2048;
constexpr size_t kMostLikeliest = 9;
constexpr float kTagFrom = 0.5F;
/// Of the suggestions.
constexpr double kLittleChange = 0.02;

}  // namespace

Adviser::Adviser(const Points& features, const LabelledPhotos& answered, Tags first_classes,
                 const LabelledPhotos& guessed)
    : features_(&features), classes_(std::move(first_classes)), guessed_(guessed.size()) {
  std::map<std::string, int64_t> index;
  for (const std::string& name : classes_) index.emplace(name, std::ssize(index));
  std::vector<const Tags*> labels;
  for (const auto& [photo, row] : std::array{std::span(guessed), std::span(answered)} | std::views::join) {
    for (const std::string& name : row->label) {
      if (index.try_emplace(name, std::ssize(index)).second) classes_.push_back(name);
    }
    has_tags_ |= row->label.size() > 1;
    if (photo >= features.count()) continue;
    labelled_.push_back(photo);
    labels.push_back(&row->label);
  }
  targets_ = Points(std::ssize(labels), std::ssize(classes_));
  for (int64_t i = 0; i < targets_.count(); ++i) {
    for (const std::string& name : *labels[i]) targets_[i][index[name]] = 1;
  }
  const auto differs = [&](const Tags* label) { return *label != *labels[0]; };
  if (std::ranges::any_of(labels, differs)) head_ = head_from_first(targets_.count());
}

void Adviser::advise(std::span<Card> cards) const {
  std::vector<int64_t> photos;
  for (const Card& card : cards) photos.push_back(card.photo < features_->count() ? card.photo : 0);
  if (!head_) return;
  const Points scores = head_->scores(features_->some(photos));
  for (int64_t i = 0; i < scores.count(); ++i) {
    if (cards[i].photo != photos[i]) continue;
    cards[i].suggested = suggestion(scores[i]);
    std::vector<size_t> order(classes_.size());
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t each) { return scores[i][each]; });
    order.resize(std::min(order.size(), kMostLikeliest));
    for (const size_t each : order) cards[i].likeliest.push_back(classes_[each]);
  }
}

std::vector<int64_t> Adviser::next(int64_t count, const std::set<int64_t>& excluded) const {
  return herded(count, excluded, /*heeds_doubt=*/true);
}

std::vector<std::vector<int64_t>> Adviser::groups(int64_t count, int64_t size,
                                                  const std::set<int64_t>& excluded) const {
  const std::vector<int64_t> centres = herded(count, excluded, /*heeds_doubt=*/false);
  // A photo goes with the nearest centre alone, so that a small group is not filled up with strangers.
  const std::vector<int64_t> open = open_photos(features_->count(), excluded);
  const Points likeness = dots(features_->some(open), features_->some(centres));
  std::vector<std::vector<int64_t>> groups(centres.size());
  for (int64_t i = 0; i < likeness.count() && !centres.empty(); ++i)
    groups[std::ranges::max_element(likeness[i]) - likeness[i].begin()].push_back(open[i]);
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = nearest(centres[i], std::move(groups[i]), size);
  std::erase(groups, std::vector<int64_t>());
  return groups;
}

std::vector<int64_t> Adviser::nearest(int64_t photo, std::vector<int64_t> photos, int64_t count) const {
  std::vector<std::pair<float, int64_t>> ranked;
  for (const int64_t other : photos) ranked.emplace_back(-dot((*features_)[photo], (*features_)[other]), other);
  std::ranges::sort(ranked);
  photos.resize(std::min(count, std::ssize(photos)));
  for (size_t i = 0; i < photos.size(); ++i) photos[i] = ranked[i].second;
  return photos;
}

bool Adviser::has_settled(int64_t answers) const {
  if (!head_ || targets_.count() <= answers + std::ssize(classes_)) return false;
  const Points pool = features_->some(open_photos(kPool, {}));
  const Points now = head_->scores(pool);
  const Points before = head_from_first(targets_.count() - answers).scores(pool);
  int64_t changed = 0;
  for (int64_t i = 0; i < pool.count(); ++i) changed += suggestion(now[i]) != suggestion(before[i]) ? 1 : 0;
  return static_cast<double>(changed) < kLittleChange * static_cast<double>(pool.count());
}

QuickHead Adviser::head_from_first(int64_t answers) const {
  std::vector<int64_t> first(answers);
  std::ranges::iota(first, 0);
  return {features_->some(std::span(labelled_).first(answers)), targets_.some(first)};
}

Tags Adviser::suggestion(std::span<const float> scores) const {
  const auto best = std::ranges::max_element(scores) - scores.begin();
  Tags tags;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (i == best || (has_tags_ && scores[i] > kTagFrom)) tags.push_back(classes_[i]);
  }
  std::ranges::sort(tags);
  return tags;
}

float Adviser::margin(std::span<const float> scores) const {
  const auto from_the_fence = [](float score) { return std::abs(score - kTagFrom); };
  if (has_tags_ || scores.size() < 2) return from_the_fence(std::ranges::min(scores, {}, from_the_fence));
  std::array<float, 2> best{};
  std::ranges::partial_sort_copy(scores, best, std::greater());
  return best[0] - best[1];
}

std::vector<int64_t> Adviser::open_photos(int64_t most, const std::set<int64_t>& excluded) const {
  std::vector<bool> is_closed(features_->count());
  for (const int64_t photo : answered_photos()) is_closed[photo] = true;
  std::vector<int64_t> open;
  for (int64_t photo = 0; photo < features_->count() && std::ssize(open) < most; ++photo) {
    if (!is_closed[photo] && !excluded.contains(photo)) open.push_back(photo);
  }
  return open;
}

std::vector<int64_t> Adviser::herded(int64_t count, const std::set<int64_t>& excluded, bool heeds_doubt) const {
  const std::vector<int64_t> open = open_photos(std::max(count, kPool), excluded);
  const Points pool = features_->some(open);
  std::vector<float> margins(open.size());
  if (heeds_doubt && head_) {
    const Points scores = head_->scores(pool);
    for (int64_t i = 0; i < scores.count(); ++i) margins[i] = margin(scores[i]);
  }
  const auto latest = answered_photos().last(std::min(kPool, std::ssize(answered_photos())));
  std::vector<int64_t> chosen = herd(pool, doubts_from(margins), features_->some(latest), count);
  for (int64_t& photo : chosen) photo = open[photo];
  return chosen;
}

}  // namespace vit
