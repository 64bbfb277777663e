#include "train/bursts.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

namespace vit {
namespace {

/// When two images belong together, by the cosine of their centred vectors.
struct Likeness {
  float least_similarity;
  /// A pair whose distance is less than this share of the usual one in its class is two frames, of a clip of any
  /// length.
  float frame_distance;
  bool spans_strata;  ///< One view may have several labels. Like features in two classes are merely like classes.
};

/// Below 0.8, the grocery photos' bursts grow no further, while Fashion-MNIST, which has none, still scores as it does
/// with random folds.
constexpr Likeness kByFeatures{0.8F, 0.1F, false};
/// Nine in ten of the magnetic tiles' exposures have another exposure this near, and few have another tile.
constexpr Likeness kByPixels{0.95F, 0.01F, true};

/// Mere likeness would chain a whole class together.
constexpr int64_t kLargestBurst = 16;
/// Of the links, those that cross classes. Two classes that cannot be told apart have a half.
constexpr double kMixedShare = 0.4;
constexpr size_t kNeighbours = 8;
/// Frames also have the same layout. Pictures that only a backbone finds all but identical are one kind of thing.
constexpr double kLeastFrameCorrelation = 0.7;

/// A large set is searched in parts of like images, which are the smaller the more pairs it has in all.
constexpr int64_t kLargestPart = 4096;
constexpr int64_t kSmallestPart = 256;
constexpr int64_t kMostPairs = 200'000'000;

struct Link {
  float distance;
  int64_t one;
  int64_t other;
  bool joins_frames;

  auto operator<=>(const Link&) const = default;
};

/// Images by stratum.
using Counts = std::map<int64_t, int64_t>;

/// Halves the rows, across the direction in which they spread most, until the parts are small enough.
void divide(const Tensor& units, const Tensor& rows, int64_t most, std::vector<Tensor>& parts) {
  if (rows.size(0) <= most) {
    parts.push_back(rows);
    return;
  }
  const Tensor few = units.index_select(0, rows.slice(0, 0, most));
  few.sub_(few.mean(0));
  const Tensor direction = at::mv(few.t(), at::mv(few, few[0]));
  std::vector<Tensor> pieces;
  for (const Tensor& piece : rows.split(kLargestPart))
    pieces.push_back(at::mv(units.index_select(0, piece), direction));
  const Tensor along = at::cat(pieces);
  std::vector<std::pair<float, int64_t>> order;
  const auto place = along.accessor<float, 1>();
  const auto row = rows.accessor<int64_t, 1>();
  order.reserve(row.size(0));
  for (int64_t i = 0; i < row.size(0); ++i) order.emplace_back(place[i], row[i]);
  std::ranges::nth_element(order, order.begin() + std::ssize(order) / 2);
  const auto sorted = order | std::views::values;
  for (const Tensor& half : at::tensor(std::vector(sorted.begin(), sorted.end())).tensor_split(2))
    divide(units, half, most, parts);
}

/// For each stratum, the mean distance between two of its images.
std::vector<float> usual_distances(const Tensor& units, std::span<const Sample> samples) {
  std::vector<int64_t> of_row;
  for (const Sample& sample : samples) of_row.push_back(sample.stratum);
  const Tensor strata = at::tensor(of_row);
  const Tensor sizes = at::bincount(strata).clamp_min(1).unsqueeze(1);
  const Tensor means = at::zeros({sizes.size(0), units.size(1)}).index_add_(0, strata, units) / sizes;
  const Tensor distances = 1 - means.square().sum(1);
  return {distances.const_data_ptr<float>(), distances.const_data_ptr<float>() + distances.numel()};
}

std::span<Link> nearest(std::vector<Link>& links, size_t count) {
  const std::span first = std::span(links).first(std::min(links.size(), count));
  std::ranges::nth_element(links, links.begin() + std::ssize(first));
  return first;
}

/// Each image's nearest neighbours.
struct Links {
  std::vector<Link> in_any_stratum;
  std::vector<Link> in_its_own;
};

/// It centres `units` and scales them to length 1, in place.
std::vector<Link> find_links(const Tensor& units, std::span<const Sample> samples, const Likeness& likeness) {
  units.sub_(units.mean(0));
  units.div_(units.norm(2, 1, true).clamp_min(1e-12));
  const std::vector<float> usual = usual_distances(units, samples);
  std::vector<Tensor> parts;
  divide(units, at::arange(units.size(0)), std::clamp(kMostPairs / units.size(0), kSmallestPart, kLargestPart), parts);

  const auto crosses = [&](const Link& link) { return samples[link.one].stratum != samples[link.other].stratum; };
  std::vector<Links> found(parts.size());
  parallel_for(std::ssize(parts), [&](int64_t part) {
    const Tensor own = units.index_select(0, parts[part]);
    const Tensor similarities = at::mm(own, own.t());
    const std::span rows(parts[part].const_data_ptr<int64_t>(), own.size(0));
    const auto* similarity = similarities.const_data_ptr<float>();
    std::vector<Link> near;
    for (const int64_t one : rows) {
      const int64_t stratum = samples[one].stratum;
      near.clear();
      for (const int64_t other : rows) {
        const float distance = 1 - *similarity++;
        if (distance >= 1 - likeness.least_similarity || samples[other].hash == samples[one].hash) continue;
        near.push_back({distance, one, other,
                        samples[other].stratum == stratum && distance < likeness.frame_distance * usual[stratum]});
      }
      std::ranges::copy(nearest(near, kNeighbours), std::back_inserter(found[part].in_any_stratum));
      if (likeness.spans_strata) continue;
      std::erase_if(near, crosses);
      std::ranges::copy(nearest(near, kNeighbours), std::back_inserter(found[part].in_its_own));
    }
  });
  const auto gathered = [&](std::vector<Link> Links::* kind) {
    std::vector<Link> all;
    for (const Links& part : found) std::ranges::copy(part.*kind, std::back_inserter(all));
    return all;
  };
  std::vector<Link> links = gathered(&Links::in_any_stratum);
  // Where the classes are thoroughly mixed, likeness is something that they all share. Holding it out of one class
  // alone would teach the model the wrong answer for it.
  const bool mixed =
      static_cast<double>(std::ranges::count_if(links, crosses)) > kMixedShare * static_cast<double>(links.size());
  if (!likeness.spans_strata && !mixed) links = gathered(&Links::in_its_own);
  std::ranges::sort(links);
  return links;
}

/// Disjoint sets of samples, none of which has more than half of any stratum.
class Bursts {
 public:
  explicit Bursts(std::span<const Sample> samples)
      : samples_(samples), parent_(samples.size()), sizes_(samples.size(), 1) {
    std::ranges::iota(parent_, 0);
    for (const Sample& sample : samples) ++totals_[sample.stratum];
  }

  /// The first sample of its burst.
  int64_t root(int64_t i) {
    while (parent_[i] != i) i = parent_[i] = parent_[parent_[i]];
    return i;
  }

  void join(int64_t one, int64_t other, bool of_any_size) {
    const auto [kept, joined] = std::minmax({root(one), root(other)});
    if (kept == joined || (!of_any_size && sizes_[kept] + sizes_[joined] > kLargestBurst)) return;
    Counts both = counts_of(kept);
    for (const auto& [stratum, count] : counts_of(joined)) both[stratum] += count;
    if (std::ranges::any_of(both, [&](const auto& entry) { return 2 * entry.second > totals_[entry.first]; })) return;
    counts_[kept] = std::move(both);
    counts_.erase(joined);
    sizes_[kept] += sizes_[joined];
    parent_[joined] = kept;
  }

 private:
  Counts counts_of(int64_t first) const {
    return sizes_[first] > 1 ? counts_.at(first) : Counts{{samples_[first].stratum, 1}};
  }

  std::span<const Sample> samples_;
  std::vector<int64_t> parent_;
  std::vector<int64_t> sizes_;
  std::unordered_map<int64_t, Counts> counts_;
  Counts totals_;
};

/// Joins the nearest pairs first. A burst is known by its smallest hash, which is that of its first sample.
void join(const std::vector<Link>& links, std::span<Sample> samples, const Ranks& ranks) {
  Bursts bursts(samples);
  std::unordered_map<uint64_t, int64_t> first_of_burst;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    if (samples[i].burst != 0)
      bursts.join(first_of_burst.try_emplace(samples[i].burst, i).first->second, i, /*of_any_size=*/true);
  }
  for (const Link& link : links) {
    const bool are_frames =
        link.joins_frames &&
        correlation(samples[link.one].perceptual_hash, samples[link.other].perceptual_hash) > kLeastFrameCorrelation;
    bursts.join(link.one, link.other, are_frames);
  }
  std::vector<uint64_t> keys(samples.size());
  for (int64_t i = 0; i < std::ssize(samples); ++i) keys[i] = samples[bursts.root(i)].hash;
  ranks.broadcast(keys.data(), std::ssize(keys) * int64_t{sizeof(uint64_t)});
  for (size_t i = 0; i < samples.size(); ++i) samples[i].burst = keys[i];
}

}  // namespace

void mark_bursts_by_pixels(std::span<Sample> samples, const Ranks& ranks) {
  constexpr int64_t kCells = PerceptualHash::kSide * PerceptualHash::kSide;
  const Tensor thumbnails = at::empty({std::ssize(samples), kCells});
  auto* to = thumbnails.data_ptr<float>();
  for (const Sample& sample : samples) to = std::ranges::copy(sample.perceptual_hash.brightness, to).out;
  // Without its mean and its contrast, a picture is the same at any exposure.
  thumbnails.sub_(thumbnails.mean(1, true)).div_(thumbnails.norm(2, 1, true).clamp_min(1e-12));
  join(find_links(thumbnails, samples, kByPixels), samples, ranks);
}

void mark_bursts(const Tensor& features, std::span<Sample> samples, const Ranks& ranks) {
  join(find_links(features.clone(), samples, kByFeatures), samples, ranks);
}

}  // namespace vit
