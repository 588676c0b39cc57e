# Did continued pretraining help a base model in Armenian? Likelihood tasks need no chat template and no judge.
#
#   evalkit run armenian-base.yaml
#   evalkit tokens hf:them/base hf:me/hayeren-base --text held-out.txt
#   evalkit overlap corpus --against multiblimp_hye --against belebele_hye_Armn -n 13 -n 8
#   evalkit card armenian-base.yaml README.md --arm adapted
name: hayeren-base
arms:
  base: hf:them/base
  adapted: hf:me/hayeren-base
baseline: base
suites:
  tasks: [belebele_hye_Armn, include_base_44_armenian, m_mmlu_hy, arc_hy, hellaswag_hy, multiblimp_hye]
  texts: {held-out: held-out.txt}
