# Other word orders, and the plain one that the grammar reads. Each key is a regular expression, in any letter case.

' & ': ' and '
# Of the drugs that treat gout, which ones ...
'^\W*(?:of|among|amongst|out of) (.+?),? (which|what|how many)\b(?: ones?| of them| of these| of those)?': '\2 \1'
# For gout, which drugs ...
'^\W*((?:for|in|with|to|by|against|on|apart|aside|besides|other|except|excluding)\b.*?),? ((?:which|what|how many|list|name)\b.*\w)\W*$': '\2 \1'
'^\W*how (?:(?:do|can|should|would) (?:i|you|we|one|doctors)|to) (?=treat |manage )': 'what can '
'^\W*how (is|are|can|should) (.+ (?:treated|managed|metaboli[sz]ed))\W*$': 'what \1 \2 by'
'^\W*do (.+ and .+) share (?:an?|any) (.+?)\W*$': 'are there any \2 shared by \1'
'^\W*do (.+ and .+) have (?:an?|any) (.+) in common\W*$': 'are there any \2 shared by \1'
'^\W*is there (?:an?|any) (?:known )?(?:link|association|connection) between (.+) and (.+)$': 'is \1 linked to \2'
'\b(?:overlap|intersection) (?:between|in|of) (?:the )?(?=[\w ]+ (?:of|for) )': 'shared '
'\bwhose ([\w ]+?) includes? ': 'with the \1 '
'^\W*does (.+?) have any ((?:(?! in | for ).)+?)( (?:besides|apart|other than|except)\b.*)?\W*$': 'are there any \2 that \1 has\3'
'\b(?:the |any )?overlap in (.+?) between ': '\1 shared by '
'\bha(?:s|ve) (the most .+ (?:\w+ing|\w+ed \w+)) (?:it|them)\W*$': 'do \1'
'^\W*(?:mutations?|variants?) (?:in|of) (?=which |what )': ''
'\binvolved in (?!the )(.+) metabolism\W*$': 'involved in metabolising \1'
