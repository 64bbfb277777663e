#pragma once

#include "vit/audit.h"
#include "vit/classifier.h"

// Everything that goes to standard output.

namespace vit::cli {

enum class Format : uint8_t { text, json, csv };

struct HeatMap {
  std::string file;  ///< Empty if none was asked for.
  int64_t grid = 0;
  std::vector<float> heat;
};

void print_training(const TrainResult& result, Format format);
void print_evaluation(const Evaluation& result, Format format);
void print_prediction_header(Format format);
void print_prediction(const std::string& path, const Prediction& prediction, const HeatMap& heat_map,
                      double min_confidence, Format format);
void print_audit(const Audit& audit, const std::string& report, Format format);
void print_export(const std::string& path, Format format);
void print_embedding(const std::string& features, const std::string& paths, int64_t images, int64_t width,
                     int64_t skipped, Format format);
void print_description(const Description& description, Format format);

/// Throws if anything printed so far could not be written.
void flush_output();

}  // namespace vit::cli
