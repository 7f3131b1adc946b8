import { answers } from "./answers";
import { exploreCommand } from "./explore";
import { highlighting } from "./highlight";
import { sidePanel } from "./panel";
import { snapshots } from "./snapshots";

export default [highlighting, sidePanel, exploreCommand, snapshots, answers];
