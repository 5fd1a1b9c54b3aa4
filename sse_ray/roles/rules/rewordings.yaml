# Other word orders, and the plain one that the grammar reads. Each key is a regular expression, in any letter case.

' & ': ' and '
'(?<!\S)w/o\b': 'without'
'(?<!\S)w/ ?(?=\w\w)': 'with '
'^\W*ok(?:ay)?(?:[,.!]| (?=so |which |what |how ))': ''
# Signs that stand for words
'[↑⬆]': ' increased '
'[↓⬇]': ' decreased '
'[≠¬]|(?<!\S)!(?=\w)': ' not '
'(?<!\()±': ' with or without '
# A graph has no frequencies, but "commonly used for" is how people ask what is used.
'^(?!\W*(?:is|are|does|do)\b)(.+) (?:usually|typically|commonly|generally|normally)(?= (?:used|prescribed|given|treated)\b)': '\1'
# With "A and B", a total may be of either or of both.
'^(?!.* and )(.*)\b(?:in total|altogether|overall)(?=,|\W*$)': '\1'
'(?:\b(?:is|are) ?)?(?:\bnot|n.t|\bnever) recommended (?=in |for |with )': 'should not be used '
'\b(contraindications?) to ': '\1 for '
# Of the drugs that treat gout, which ones ...
'^\W*(?:of|among|amongst|out of) (.+?),? (which|what|how many)\b(?: ones?| of them| of these| of those)?': '\2 \1'
# For gout, which drugs ...
'^\W*((?:for|in|with|to|by|against|on|apart|aside|besides|other|except|excluding)\b.*?),? ((?:which|what|how many|list|name)\b.*\w)\W*$': '\2 \1'
'^\W*how (?:(?:do|can|should|would) (?:i|you|we|one|doctors)|to) (?=treat |manage )': 'what can '
'^\W*how (is|are|can|should) (.+ (?:treated|managed|metaboli[sz]ed|transmitted|transported))\W*$': 'what \1 \2 by'
'^\W*how (does|do) (.+ (?:present|manifest))\W*$': 'what \1 \2 with'
'^\W*(?:when|where) (is|are) (?!.*\b(?:treatment|therapy)\b)(.+ (?:indicated|contraindicated|expressed))\W*$': 'what \1 \2 in'
# One shared symptom is no yes to "Does A have the symptoms of B?"
'^(\W*does .+)(?<! of)(?<!ing) the (?=(?:\w+ )?\w+[^\Wisu]s (?:of|for) )': '\1 all the '
# Gout is treated by which drugs?
'^\W*(?!which|what|how)(.+) (which|what|how many)( side effects?| \w+)?\W*$': '\2\3 does \1'
'\bto (?:avoid|be avoided) (?=in |for |with )': 'avoided '
'^\W*(?:(?:is there|are there|what is|what are) )?(?:an? |any |the )?(?:known )?(?:drug )?interactions? between (.+) and (.+)$': 'does \1 interact with \2'
'^\W*do (.+) and (.+) interact(?: with each other)?\W*$': 'does \1 interact with \2'
'^\W*do (.+ and .+) share (?:an?|any) (.+?)\W*$': 'are there any \2 shared by \1'
'^\W*do (.+ and .+) have (?:an?|any) (.+) in common\W*$': 'are there any \2 shared by \1'
'^\W*is there (?:an?|any) (?:known )?(?:link|association|connection) between (.+) and (.+)$': 'is \1 linked to \2'
'\b(?:overlap|intersection) (?:between|in|of) (?:the )?(?=[\w ]+ (?:of|for) )': 'shared '
'\bwhose ([\w ]+?) includes? ': 'with the \1 '
'\bwhose (\w+) (is|are) (?=(?:associated|linked|related|implicated|expressed) )': 'that have \1 that \2 '
'^(?!.*\b(?:which|what|how|list|name|show|and)\b)(.+) (\w+) associations\W*$': '\2 associated with \1'
'\ban? (\w+) list (?=for )': 'all \1 '
' (?:is|are) there(?=,? (?:besides|apart|aside|other than|except)\b)': ''
'^\W*does (.+?) have any ((?:(?! in | for | with ).)+?)( (?:besides|apart|other than|except)\b.*)?\W*$': 'are there any \2 that \1 has\3'
'\b(?:the |any )?overlap in (.+?) between ': '\1 shared by '
'(?<!in )\b(?:shared|common|overlapping|mutual) (?!between)((?:[\w/]+ ){1,3}?)between ': '\1shared by '
'\bha(?:s|ve) (the most .+ (?:\w+ing|\w+ed \w+)) (?:it|them)\W*$': 'do \1'
'^\W*(?:mutations?|variants?) (?:in|of) (?=which |what )': ''
'\binvolved in (?!the )(.+) metabolism\W*$': 'involved in metabolising \1'
