import type { Command } from 'commander';
import { applyBoardSettings } from '../../appliance/provision/board.js';

export function register(program: Command): void {
  program
    .command('board')
    .description("turn an appliance's board.yaml into files for systemd, as it does at every boot")
    .requiredOption('--card <folder>', 'the folder that holds board.yaml')
    .requiredOption('--out <folder>', 'where to write the files, which on the board is /run')
    .action(({ card, out }: { card: string; out: string }) => applyBoardSettings(card, out));
}
