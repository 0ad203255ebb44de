import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Vitest starts the largest files first. These are small but slow, and would leave the cores idle at the end. */
const SLOW =
  /\/(terraform-.*|package|image|chart-rollback|controller-api-server|plan-offline|tag-writer|node\.property)\.test\.ts$/;

export class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (SLOW.test(moduleId) ? 0 : 1);
    // A worker serves one project, so each project's files stay together. Unit tests go
    // first, because two of them are slow, while the last scenarios are all short.
    return (await super.sort(files)).sort(
      (a, b) => b.project.name.localeCompare(a.project.name) || rank(a) - rank(b),
    );
  }
}
