#pragma once

#include <set>

#include "label/label_list.h"
#include "label/quick_head.h"

namespace vit {

using LabelledPhotos = std::vector<std::pair<int64_t, const LabelRow*>>;

/// What the answers so far say of the photos. It holds until either changes.
class Adviser {
 public:
  /// `features` has those of the first photos, centred and of unit length; it must outlive this. `answered` are the
  /// photos that have rows, in the order of their answers, and `first_classes` come before those in the rows.
  /// `guessed` teach the head too, but are still asked about.
  Adviser(const Points& features, const LabelledPhotos& answered, Tags first_classes,
          const LabelledPhotos& guessed = {});

  const Tags& classes() const { return classes_; }
  bool has_tags() const { return has_tags_; }

  /// Sets each card's suggestions.
  void advise(std::span<Card> cards) const;

  /// These choose among the photos that have features and no label, but for `excluded`.
  std::vector<int64_t> next(int64_t count, const std::set<int64_t>& excluded) const;
  std::vector<std::vector<int64_t>> groups(int64_t count, int64_t size, const std::set<int64_t>& excluded) const;

  /// Of `photos`, those that are most like one, in that order.
  std::vector<int64_t> nearest(int64_t photo, std::vector<int64_t> photos, int64_t count) const;

  /// Whether the last `answers` have left nearly all suggestions as they were.
  bool has_settled(int64_t answers) const;

 private:
  QuickHead head_from_first(int64_t answers) const;
  std::span<const int64_t> answered_photos() const { return std::span(labelled_).subspan(guessed_); }
  Tags suggestion(std::span<const float> scores) const;
  float margin(std::span<const float> scores) const;
  std::vector<int64_t> open_photos(int64_t most, const std::set<int64_t>& excluded) const;
  std::vector<int64_t> herded(int64_t count, const std::set<int64_t>& excluded, bool heeds_doubt) const;

  const Points* features_;
  Tags classes_;
  bool has_tags_ = false;
  std::vector<int64_t> labelled_;  // Those that have features, as have the targets.
  Points targets_;
  size_t guessed_;  // So many of them, at the front.
  std::optional<QuickHead> head_;
};

}  // namespace vit
