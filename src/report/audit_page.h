#pragma once

#include "dataset/sample.h"
#include "vit/audit.h"

namespace vit {

struct AuditFindings {
  Audit audit;
  fs::path root;
  PixelReading reading;
  std::map<std::string, Sample> samples;  ///< Those that the audit names, by path, with their classes' names.
};

std::string audit_page(const AuditFindings& findings, const std::string& title);

}  // namespace vit
