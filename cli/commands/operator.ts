import { Option, type Command } from 'commander';
import { addCommand, address, duration, logLevelOption, positiveInteger, repeated } from '../terminal/options.js';

export function addOperatorCommand(program: Command): void {
  addCommand(
    program,
    'operator',
    'run the Kubernetes controller; the Helm chart starts it',
    'operator --image sluice:0.1.0',
    'operator --image sluice:0.1.0 --watch-namespace sales --watch-namespace finance',
  )
    .requiredOption('--image <reference>', 'the image of publisher pods')
    .addOption(
      new Option('--image-pull-policy <policy>', 'of publisher pods').choices(['Always', 'IfNotPresent', 'Never']),
    )
    .option('--assigned-user', 'leave the user and groups of publisher pods to the cluster, as OpenShift requires')
    .option('--watch-namespace <name>', 'repeatable; by default, all', repeated)
    .option('--role-binding <name>', "the operator's binding in each watched namespace, held until its flows are gone")
    .option('-n, --namespace <name>', "where the lease is kept; by default, the pod's or the context's")
    .option('--context <name>', 'a context of the kubeconfig')
    .option('--lease <name>', 'operators with the same lease elect one leader', 'sluice-operator')
    .addOption(
      new Option('--finalizer-timeout <duration>', 'how long a deleted flow may take to deliver and clean up')
        .argParser(duration)
        .default(300_000, '5m'),
    )
    .addOption(
      new Option('--listen <host:port>', 'serve metrics and probes')
        .argParser(address)
        .default(address('127.0.0.1:8080'), '127.0.0.1:8080'),
    )
    .addOption(logLevelOption())
    .action(async (options) => (await import('../actions/operator.js')).operator(options));

  program
    .command('uninstall-guard', { hidden: true })
    .description("fail while flows need the operator; the Helm chart's pre-delete hook runs it")
    .requiredOption('--release <name>', "the chart's release")
    .requiredOption('--revision <number>', 'its revision', positiveInteger)
    .option('--watch-namespace <name>', 'repeatable; by default, all', repeated)
    .action(async (options) => (await import('../actions/operator.js')).uninstallGuard(options));
}
