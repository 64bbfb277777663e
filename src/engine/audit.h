#pragma once

#include "data/dataset.h"
#include "vit/audit.h"

namespace vit {

struct AuditFindings {
  Audit audit;
  fs::path root;
  std::map<std::string, Sample> samples;  ///< Those that the audit names, by path, with their classes' names.
};

AuditFindings run_audit(const AuditOptions& options);

}  // namespace vit
