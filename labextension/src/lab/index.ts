import { exploreCommand } from "./explore";
import { highlighting } from "./highlight";
import { sidePanel } from "./panel";

export default [highlighting, sidePanel, exploreCommand];
