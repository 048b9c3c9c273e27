// Starts the GitHub emulator with the options given as JSON, and runs until its input closes.
import { createEmulator } from "emulate";

await createEmulator(JSON.parse(process.argv[2]));
console.log("ready");
process.stdin.on("end", () => process.exit()).resume();
