/** Generates boot scripts that build the kubelet's flags in the many ways that people do. */
import * as fc from "fast-check";

const pick = fc.constantFrom;
const template = (
  parts: TemplateStringsArray,
  ...holes: fc.Arbitrary<string>[]
): fc.Arbitrary<string> =>
  fc
    .tuple(...holes)
    .map((values) => String.raw({ raw: parts.raw }, ...values).replaceAll("@{", "${"));

/** `pods`, `more`, `yes` and `no` are stand-in commands, whose results the reader cannot know. */
export const STAND_INS = {
  pods: "echo 33",
  more: "echo --max-pods=77 --v=2",
  yes: "true",
  no: "false",
};

const name = pick("A", "B", "KUBELET_EXTRA_ARGS");
const number = pick("10", "20", "$N", "@{N}", "@{N:-30}", "$(pods)", "$(echo 50)", "$((N + 1))");
const flag = fc.oneof(
  template`--max-pods=${number}`,
  template`--max-pods ${number}`,
  template`--kube-reserved=${pick("cpu=1", "memory=1Gi", "cpu=2,memory=2Gi")}`,
  template`--node-labels=${pick("a", "b")}=v${number}`,
  template`--register-with-taints=${pick("a", "b")}=x:NoSchedule`,
  template`$${name}`,
  template`@{${name}${pick(":-", ":+", "-")}--max-pods=60}`,
  pick("$(more)", "$(cat $ROOT/file)", "@{LIST[*]}"),
);
const flags = fc.array(flag, { minLength: 1, maxLength: 3 }).map((items) => items.join(" "));
const quoted = fc.oneof(
  { weight: 5, arbitrary: template`"${flags}"` },
  pick(
    "'--max-pods=15 --node-labels=a=s'",
    String.raw`--max-pods=16\ --v=1`,
    "''",
    "$'--max-pods=17'",
  ),
);
const test = fc.oneof(
  pick("yes", "no", "true", "false", "! yes", "[ -e $ROOT/file ]"),
  template`[ ${pick("-z", "-n")} "$${name}" ]`,
  template`[[ $N ${pick("==", "!=", "-gt")} 5 ]]`,
);
const call = fc.oneof(
  { weight: 4, arbitrary: template`/etc/eks/bootstrap.sh c --kubelet-extra-args ${quoted}` },
  template`/etc/eks/bootstrap.sh c --use-max-pods false ${pick("\\\n", "\n", "\\ \n")} --kubelet-extra-args ${quoted}`,
  template`${pick("", "env ", "bash ", "exec ", "KUBELET_EXTRA_ARGS=--max-pods=70 ")}/etc/eks/bootstrap.sh c`,
  template`/etc/eks/bootstrap.sh c --kubelet-extra-args${pick(" ", "=")}${pick("$A", '"$B"', '"@{LIST[@]}"')} --ip-family ipv4`,
  template`bash -c "/etc/eks/bootstrap.sh c --kubelet-extra-args '$${name}'"`,
);

const { statement } = fc.letrec<{ statement: string; block: string }>((tie) => ({
  block: fc
    .array(tie("statement"), { minLength: 1, maxLength: 2 })
    .map((items) => items.join("\n")),
  statement: fc.oneof(
    { maxDepth: 2, depthSize: "small" },
    { weight: 8, arbitrary: template`${pick("", "", "export ")}${name}=${quoted}` },
    { weight: 3, arbitrary: template`${name}+=" ${flags}"` },
    { weight: 2, arbitrary: template`N=${pick("5", "6", "$(pods)")}` },
    template`LIST${pick("=", "+=")}(${quoted} ${quoted})`,
    template`${pick("unset", "export")} ${name}`,
    pick("set -e", "set -u", "set +eu", "set -a", "false", "exit 0", "# --max-pods=99"),
    template`echo ${quoted} ${pick(">", ">>")}$ROOT/file`,
    template`cat >$ROOT/env <<${pick("END", "'END'")}${pick("\n")}${name}="${flags}"${pick("\nEND\n")}source $ROOT/env`,
    template`if ${test}; then ${tie("block")}${pick("\n")}${fc.oneof(pick(""), template`else ${tie("block")}${pick("\n")}`)}fi`,
    template`${test} ${pick("&&", "||")} { :; ${tie("block")}${pick("\n")}}`,
    template`( :; ${tie("block")}${pick("\n")})`,
    template`for N in ${pick("1 2", "$(pods)")}; do :; ${tie("block")}${pick("\n", "\nbreak\n", "\nyes && continue\nN=9\n")}done`,
    template`case $N in 5) :; ${tie("block")}${pick("\n")};; *) B=--max-pods=44 ;; esac`,
    template`f() { ${pick(":", "local A=--max-pods=45", "yes && return")}; ${name}="$${name} $1"; }; f ${quoted}`,
    call,
  ),
}));

export const bootScript = fc
  .tuple(fc.array(statement, { maxLength: 5 }), call)
  .map(([lines, last]) => ["#!/bin/bash", "N=7", ...lines, last, ""].join("\n"));
