#include "vit/audit.h"

#include "api/guard.h"
#include "report/audit_page.h"
#include "report/page.h"

namespace vit {

Audit audit(const AuditOptions& options) {
  return guarded([&] {
    if (!options.report.empty()) check_page_name(options.report);
    AuditFindings findings = run_audit(options);
    if (!options.report.empty())
      write_file(options.report, audit_page(findings, "Audit of " + findings.root.filename().string()));
    return std::move(findings.audit);
  });
}

}  // namespace vit
